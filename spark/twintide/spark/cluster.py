"""The cluster, on Spark."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from twintide.core.archive import own_files
from twintide.core.cluster import Batches, R, Records, T, Task
from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import Topics
from twintide.core.state.objects import Objects, open_objects
from twintide.core.state.parts import Range
from twintide.core.state.snapshot import Snapshot
from twintide.core.store.address import Address
from twintide.spark import kafka
from twintide.spark.archive import PARQUET_END, Archive
from twintide.spark.session import explained

_WITH_PARTS = pa.schema({"result": pa.binary(), "source": pa.string(), "part": pa.binary()})


class SparkCluster:
    def __init__(self, spark: SparkSession, address: Address, archive: str, topics: Topics | None) -> None:
        self.spark = spark
        self.topics = topics
        self.slots = spark.sparkContext.defaultParallelism
        self._address = address
        self._archive = Archive(spark, archive)

    def map(self, task: Task[T, R], items: Sequence[T]) -> list[R]:
        with explained():
            return self.spark.sparkContext.parallelize(items, len(items)).map(self._bound(task)).collect()

    def scan(self, files: Sequence[str], task: Task[Batches, R]) -> list[R]:
        with explained():
            return _collect(self._archive.read(files), partial(_once, self._bound(task)))

    def shuffle(
        self,
        files: Sequence[str],
        split: Task[Batches, Iterable[tuple[int, bytes]]],
        buckets: int,
        task: Task[Iterator[bytes], R],
    ) -> list[R]:
        with explained():
            shares = self._archive.read(files).mapInArrow(
                partial(_shares, self._bound(split)), "bucket int, share binary"
            )
            gathered = shares.repartition(buckets, "bucket").sortWithinPartitions("bucket")
            return _collect(gathered, partial(_each_bucket, self._bound(task)))

    def consume(
        self, rows: DataFrame, topics: Mapping[str, str], task: Task[Records, R], files: Mapping[str, str], commit: int
    ) -> list[R]:
        """Run a task on each partition of Kafka's rows. With `files`, archive each source's records on the way."""
        with explained():
            if not files:
                return _collect(rows, partial(_consumed, self._bound(task), topics))
            work = partial(_consumed_and_kept, self._bound(task), topics, commit)
            results = Observation()
            output = rows.mapInArrow(work, "result binary, source string, part binary")
            parts = output.observe(results, F.collect_list("result").alias("all")).where("part IS NOT NULL")
            self._archive.write(parts, files)
            return [pickle.loads(result) for result in results.get["all"]]

    def copy_range(self, offsets: Range, commit: int, name: str) -> int:
        topic = offsets.topic
        if self.topics is None:
            raise TwintideError(f"Records of {topic} wait to be archived, and the profile has no Kafka.")
        extent = self.topics.extent(topic)
        if not (extent and extent.topic_id == offsets.topic_id and (left := kafka.range_options(offsets, extent))):
            return 0
        with explained(), self._in_background():
            rows = self.spark.read.format("kafka").options(**kafka.options(self.topics.bootstrap), **left).load()
            counts = self.consume(rows.select(*kafka.COLUMNS), {"any": topic}, _count, {"any": name}, commit)
        return sum(counts) if self.topics.identity(topic) == offsets.topic_id else 0

    def add_file(self, parts: Sequence[Path], name: str) -> None:
        self._archive.add(parts, name)

    def list_files(self) -> list[str]:
        return self._archive.names()

    def delete_file(self, name: str) -> None:
        self._archive.delete(name)

    def require_archive(self, snapshot: Snapshot) -> None:
        """Refuse to go on with an archive other than the one that holds the store's records."""
        newest = [file.name for source in snapshot.manifest.sources for file in snapshot.catalog(source).files[-1:]]
        if newest and not self._archive.has(newest[0]) and not own_files(snapshot.manifest, self.list_files()):
            raise TwintideError(
                f"The store of {self._address.project} has its raw records in another archive than "
                f"{self._archive.root}. Point `archive` in the profile at them; or give a new project a new name."
            )

    def _bound(self, task: Task[T, R]) -> Callable[[T], R]:
        return partial(_call, self._address, task)

    @contextmanager
    def _in_background(self) -> Iterator[None]:
        """In a scheduler pool of its own, long work takes turns with commits."""
        self.spark.sparkContext.setLocalProperty("spark.scheduler.pool", "sealing")
        try:
            yield
        finally:
            self.spark.sparkContext.setLocalProperty("spark.scheduler.pool", "default")


def _collect(frame: DataFrame, results: Callable[[Batches], Iterable[R]]) -> list[R]:
    return [pickle.loads(row.result) for row in frame.mapInArrow(partial(_pickled, results), "result binary").collect()]


def _call(address: Address, task: Task[T, R], item: T) -> R:
    return task(open_objects(address), item)


def _once(task: Callable[[Batches], R], batches: Batches) -> list[R]:
    return [task(batches)]


def _pickled(results: Callable[[Batches], Iterable[object]], batches: Iterable[pa.RecordBatch]) -> Batches:
    for result in results(iter(batches)):
        yield pa.record_batch({"result": pa.array([pickle.dumps(result)], pa.binary())})


def _count(_: Objects, records: Records) -> int:
    return sum(table.num_rows for _, table in records)


def _consumed(task: Callable[[Records], R], topics: Mapping[str, str], batches: Batches) -> list[R]:
    return [task(kafka.records(topics, batches))]


def _consumed_and_kept(
    task: Callable[[Records], object], topics: Mapping[str, str], commit: int, batches: Iterable[pa.RecordBatch]
) -> Batches:
    for result, source, part in kafka.archiving(task, commit, kafka.records(topics, iter(batches))):
        row = {"source": source, "part": part.removesuffix(PARQUET_END)} if part else {"result": pickle.dumps(result)}
        yield pa.RecordBatch.from_pylist([row], _WITH_PARTS)


def _shares(split: Callable[[Batches], Iterable[tuple[int, bytes]]], batches: Iterable[pa.RecordBatch]) -> Batches:
    for bucket, share in split(iter(batches)):
        yield pa.record_batch({"bucket": pa.array([bucket], pa.int32()), "share": pa.array([share], pa.binary())})


def _each_bucket(task: Callable[[Iterator[bytes]], R], batches: Batches) -> Iterator[R]:
    rows = (row for batch in batches for row in zip(batch["bucket"].to_pylist(), batch["share"], strict=True))
    for _, shares in groupby(rows, itemgetter(0)):
        yield task(share.as_py() for _, share in shares)
