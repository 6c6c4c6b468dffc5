"""Committing what arrives in Kafka: one Structured Streaming query over all of a project's topics."""

import json
import shutil
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from tempfile import mkdtemp
from threading import Event, Lock

from pyspark.sql import DataFrame

from twintide.core.archive import archive_name
from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import Topics
from twintide.core.kernel.run import RUN_ROWS, gather
from twintide.core.protocol.commit import Writer
from twintide.core.protocol.compact import FULL_RECORDS
from twintide.core.protocol.gaps import require_whole
from twintide.core.protocol.swap import Conflict
from twintide.core.state.manifest import Offsets, Position
from twintide.core.state.parts import Range
from twintide.spark import kafka
from twintide.spark.cluster import SparkCluster
from twintide.spark.session import explained
from twintide.streaming.tasks import speed_task

RECORDS_A_TASK = 50_000
MOST_RECORDS_A_SLOT = RUN_ROWS


class KafkaFeed:
    """The manifest is the truth: each feed starts a new checkpoint at its position, and throws it away."""

    def __init__(
        self, writer: Writer, cluster: SparkCluster, topics: Topics, turn: Lock, report: Callable[[int], None]
    ) -> None:
        """Commits are made while holding `turn`, and `report` gets each one's number of records."""
        self._writer, self._cluster, self._kafka, self._turn, self._report = writer, cluster, topics, turn, report
        sources = writer.snapshot.definitions.sources
        self._topics = {name: source.kafka.topic for name, source in sources.items() if source.kafka}
        self._failure: Exception | None = None
        self._closed = False
        self._has_read = Event()

    def start(self, *, once: bool) -> None:
        """Returns once Spark has been through its first batch, which it runs even when that is empty."""
        positions = self._positions()
        ranges = {name: self._range(name, at, at.offsets) for name, at in positions.items()}
        self._writer.commit({}, self._writer.snapshot.born(), ranges)
        self._checkpoint = Path(mkdtemp(prefix="twintide-checkpoint-"))
        frames = [self._frame(number, name, at) for number, (name, at) in enumerate(positions.items())]
        sink = reduce(DataFrame.union, frames).writeStream.option("checkpointLocation", self._checkpoint.as_uri())
        self._query = (sink.trigger(availableNow=True) if once else sink).foreachBatch(self._on_batch).start()
        self._release = self._cluster.reserve()
        try:
            while not self._has_read.is_set() and self.running(0.05):
                pass
        except BaseException:
            self.close()
            raise

    def running(self, wait: float) -> bool:
        """Whether the query still runs after up to `wait` seconds. Raises what stopped it."""
        try:
            with explained():
                return not self._query.awaitTermination(wait)  # type: ignore[arg-type]
        except TwintideError as error:
            # Missing input is the usual cause, and Spark's message for it names no way out.
            self._positions()
            if not self._checkpoint.joinpath("metadata").exists():
                raise Conflict("The checkpoint was deleted.") from error
            raise self._failure or error from None

    def verify(self) -> None:
        """Raise if a topic isn't the one that was being read. Spark's offsets can't tell."""
        for name, topic in self._topics.items():
            if self._kafka.identity(topic) != self._position(name).topic_id:
                self._positions()

    def close(self) -> None:
        """Stop between commits."""
        with self._turn:
            self._closed = True
        self._release()
        self._query.stop()
        shutil.rmtree(self._checkpoint, ignore_errors=True)

    def _position(self, source: str) -> Position:
        return self._writer.snapshot.manifest.sources[source].topics[self._topics[source]]

    def _positions(self) -> dict[str, Position]:
        snapshot = self._writer.snapshot
        return {name: require_whole(snapshot, name, self._kafka.require(topic)) for name, topic in self._topics.items()}

    def _frame(self, number: int, source: str, position: Position) -> DataFrame:
        topic = self._topics[source]
        reader = self._cluster.spark.readStream.format("kafka").options(
            **kafka.options(self._kafka.bootstrap),
            subscribe=topic,
            startingOffsets=kafka.offsets_option(topic, position.offsets),
            minPartitions=self._cluster.slots,
            maxOffsetsPerTrigger=MOST_RECORDS_A_SLOT * self._cluster.slots,
        )
        return reader.load().selectExpr(*kafka.COLUMNS, *([f"{number}S AS source"] if len(self._topics) > 1 else []))

    def _on_batch(self, frame: DataFrame, batch: int) -> None:
        try:
            with self._turn:
                if not self._closed:
                    self._commit(frame, self._ranges(batch))
            self._has_read.set()
        except Exception as error:
            self._failure = error
            raise

    def _ranges(self, batch: int) -> dict[str, Range]:
        """Spark logs a batch's end offsets before it runs it: two lines of its own, then one for each source."""
        lines = self._checkpoint.joinpath("offsets", str(batch)).read_text().splitlines()[2:]
        return {
            name: self._range(name, self._position(name), json.loads(line)[topic])
            for (name, topic), line in zip(self._topics.items(), lines, strict=True)
        }

    def _range(self, source: str, start: Position, end: Offsets) -> Range:
        return Range(topic=self._topics[source], topic_id=start.topic_id, start=start.offsets, end=end)

    def _commit(self, frame: DataFrame, ranges: dict[str, Range]) -> None:
        span = sum(end - each.start.get(part, 0) for each in ranges.values() for part, end in each.end.items())
        if all(each.start == each.end for each in ranges.values()):
            return
        snapshot, slots = self._writer.snapshot, self._cluster.slots
        assert snapshot.manifest.definitions
        born = snapshot.born()
        tasks = max(1, min(slots, span // RECORDS_A_TASK))
        # A commit that fills an archive file by itself writes one, and spares sealing a second read.
        archived = ranges if span >= FULL_RECORDS else {}
        files = {source: archive_name(snapshot.manifest, source, born) for source in archived}
        task = partial(speed_task, snapshot.manifest.definitions, born)
        outputs = self._cluster.consume(frame.coalesce(tasks), self._topics, task, files, snapshot.manifest.head + 1)
        self.verify()
        self._report(self._writer.commit(gather(outputs), born, ranges, files))
