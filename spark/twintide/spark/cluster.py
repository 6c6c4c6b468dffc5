"""The cluster, on Spark."""

import gc
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from twintide.core.archive import Spool, committed, own_files
from twintide.core.cluster import Aside, Batches, Records, Shelf, Task
from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import Topics
from twintide.core.state.objects import Objects, open_objects
from twintide.core.state.parts import Range
from twintide.core.state.snapshot import Snapshot
from twintide.core.store.address import Address
from twintide.infra.settings import requested_slots
from twintide.spark import kafka
from twintide.spark.archive import PARQUET_END, Archive, records
from twintide.spark.landed import HadoopFiles
from twintide.spark.results import SparkShelf, collect
from twintide.spark.session import explained

_ONLY = "only"
_TASK_CACHE_BYTES = 64 << 20
"""Neighbouring merges share tiles. No later task reads them, so the cache ends with the task."""
_WITH_PARTS = pa.schema({"result": pa.binary(), "source": pa.string(), "part": pa.binary()})


class _Part(NamedTuple):
    source: str
    parquet: bytes


class SparkCluster:
    def __init__(self, spark: SparkSession, address: Address, archive: str, topics: Topics | None) -> None:
        self.spark = spark
        self.topics = topics
        self._requested = requested_slots(dict(spark.sparkContext.getConf().getAll()))
        self._address = address
        self._archive = Archive(spark, archive)
        self._sealing = spark.newSession()
        self._batching = kafka.Batching()
        self._reserved = False
        self._chore = Lock()
        if spark.sparkContext.master == "yarn":
            # A job that has no executor yet, or whose executors can't reach the store, must take no lease or pin.
            self.map(_reach_store, [None])

    @property
    def slots(self) -> int:
        return max(self._requested, self.spark.sparkContext.defaultParallelism)

    def reserve(self) -> Callable[[], None]:
        """Keep a slot free for commits, until the result is called."""
        self._reserved = True
        return partial(setattr, self, "_reserved", False)

    def shelf(self) -> AbstractContextManager[Shelf]:
        return closing(SparkShelf(self.spark))

    def map[T, R](self, task: Task[T, R | Aside[R]], items: Sequence[T], shelf: Shelf | None = None) -> list[R]:
        with explained(), self._beside_commits(len(items)) as width:
            numbers = self.spark.range(len(items), numPartitions=width)
            # Every task gets all the items, and decodes only its own.
            return collect(numbers, partial(_each_item, self._bound(task), list(map(pickle.dumps, items))), shelf)

    def scan[R](self, files: Sequence[str], task: Task[Batches, R | Aside[R]], shelf: Shelf | None = None) -> list[R]:
        with explained():
            return collect(self._archive.read(files), partial(_scanned, self._bound(task)), shelf)

    def shuffle[R](
        self,
        files: Sequence[str],
        split: Task[Batches, Iterable[tuple[int, bytes]]],
        buckets: int,
        task: Task[Iterator[pa.Buffer], R | Aside[R]],
        shelf: Shelf | None = None,
    ) -> list[R]:
        with explained():
            shares = self._archive.read(files).mapInArrow(
                partial(_shares, self._bound(split)), "bucket int, share binary"
            )
            if hasattr(type(shares), "repartitionById"):
                gathered = shares.repartitionById(buckets, "bucket")
            else:
                # Before Spark 4.1, several buckets can share a partition.
                gathered = shares.repartition(buckets, "bucket").sortWithinPartitions("bucket")
            return collect(gathered, partial(_each_bucket, self._bound(task)), shelf)

    def consume[R](
        self, rows: DataFrame, topics: Mapping[str, str], task: Task[Records, R], files: Mapping[str, str], commit: int
    ) -> list[R]:
        """Run a task on each partition of Kafka's rows. With `files`, archive each source's records on the way."""

        def run(rows: DataFrame) -> list[R]:
            if not files:
                return collect(rows, partial(_consumed, self._bound(task), topics))
            return self._archiving(rows, partial(_consumed_and_kept, self._bound(task), topics, commit), files)

        with explained():
            return self._batching.run(rows, run)

    def rewrite(self, files: Sequence[str], task: Task[Batches, Iterable[pa.Table]], tasks: int, name: str) -> int:
        with explained(), self._beside_commits(tasks) as width:
            rows = self._archive.read(files).coalesce(width)
            return sum(self._archiving(rows, partial(_rewritten, self._bound(task)), {_ONLY: name}))

    def replicate(self, name: str, copies: int) -> None:
        self._archive.replicate(name, copies)

    def copy_range(self, offsets: Range, commit: int, name: str) -> int:
        topic = offsets.topic
        if self.topics is None:
            raise TwintideError(f"Records of {topic} wait to be archived, and the profile has no Kafka.")
        extent = self.topics.extent(topic)
        if not (extent and extent.topic_id == offsets.topic_id and (left := kafka.range_options(offsets, extent))):
            return 0
        with explained(), self._beside_commits(self.slots) as width:
            reader = self._sealing.read.format("kafka").options(**kafka.options(self.topics.bootstrap), **left)
            rows = reader.load().select(*kafka.COLUMNS).coalesce(width)
            counts = self.consume(rows, {_ONLY: topic}, _count, {_ONLY: name}, commit)
        return sum(counts) if self.topics.identity(topic) == offsets.topic_id else 0

    def add_file(self, parts: Sequence[Path], name: str) -> None:
        self._archive.add(parts, name)

    def hadoop_files(self) -> HadoopFiles:
        return HadoopFiles(self.spark)

    def size(self, files: Sequence[str]) -> int:
        return sum(map(self._archive.size, files))

    def list_files(self) -> list[str]:
        return self._archive.names()

    def delete_file(self, name: str) -> None:
        self._archive.delete(name)

    def require_archive(self, snapshot: Snapshot) -> None:
        """Refuse to go on with an archive other than the one that holds the store's records."""
        newest = [file.name for source in snapshot.manifest.sources if (file := snapshot.catalog(source).newest)]
        if newest and not self._archive.has(newest[0]) and not own_files(snapshot.manifest, self.list_files()):
            raise TwintideError(
                f"The store of {self._address.project} has its raw records in another archive than "
                f"{self._archive.root}. Point `archive` in the profile at them; or give a new project a new name."
            )

    def _archiving[R](
        self, rows: DataFrame, work: Callable[[Batches], Iterable[R | _Part]], files: Mapping[str, str]
    ) -> list[R]:
        """Store the parts that `work` yields in their sources' files, and return what else it yields."""
        results = Observation()
        output = rows.mapInArrow(partial(_with_parts, work), from_arrow_schema(_WITH_PARTS))
        # Spark 3.5 can hand only a single value from an observation to Python.
        joined = F.concat_ws(" ", F.collect_list(F.hex("result")))
        parts = output.observe(results, joined.alias("all")).where("part IS NOT NULL")
        self._archive.write(parts, files)
        return [pickle.loads(bytes.fromhex(result)) for result in results.get["all"].split()]

    def _bound[T, R](self, task: Task[T, R]) -> Callable[[T], R]:
        return partial(_call, self._address, task)

    @contextmanager
    def _beside_commits(self, tasks: int) -> Iterator[int]:
        """How many tasks a chore may have. While a slot is reserved, chores take turns with the others."""
        if not self._reserved:
            yield tasks
            return
        with self._chore:
            # With one slot in all, a scheduler pool of its own lets a commit go between two chores.
            self.spark.sparkContext.setLocalProperty("spark.scheduler.pool", "chores")
            yield min(tasks, max(1, self.slots - 1))


def _call[T, R](address: Address, task: Task[T, R], item: T) -> R:
    _freeze(len(sys.modules))
    return task(open_objects(address, _TASK_CACHE_BYTES), item)


@cache
def _freeze(_modules: int) -> None:
    """A worker collects garbage after every task, and would go through all that it has imported."""
    gc.freeze()


def _reach_store(objects: Objects, _: None) -> None:
    objects.store.read_manifest()


def _scanned[R](task: Callable[[Batches], R], parts: Batches) -> list[R]:
    return [task(records(parts))]


def _each_item[T, R](task: Callable[[T], R], items: Sequence[bytes], numbers: Batches) -> Iterator[R]:
    return (task(pickle.loads(items[number])) for batch in numbers for number in batch["id"].to_pylist())


def _count(_: Objects, read: Records) -> int:
    return sum(table.num_rows for _, table in read)


def _consumed[R](task: Callable[[Records], R], topics: Mapping[str, str], batches: Batches) -> list[R]:
    return [task(kafka.records(topics, batches))]


def _consumed_and_kept[R](
    task: Callable[[Records], R], topics: Mapping[str, str], commit: int, batches: Batches
) -> Iterator[R | _Part]:
    with ExitStack() as stack:
        spools = {source: stack.enter_context(closing(Spool())) for source in topics}

        def kept() -> Records:
            for source, table in kafka.records(topics, batches):
                spools[source].add(committed(table, commit))
                yield source, table

        yield task(kept())
        yield from (_Part(source, path.read_bytes()) for source, spool in spools.items() for path in spool.parts())


def _rewritten(task: Callable[[Batches], Iterable[pa.Table]], parts: Batches) -> Iterator[int | _Part]:
    with closing(Spool()) as spool:
        count = 0
        for table in task(records(parts)):
            spool.add(table)
            count += table.num_rows
        yield count
        yield from (_Part(_ONLY, path.read_bytes()) for path in spool.parts())


def _with_parts(work: Callable[[Batches], Iterable[object]], batches: Iterable[pa.RecordBatch]) -> Batches:
    for each in work(iter(batches)):
        if isinstance(each, _Part):
            row = {"source": each.source, "part": each.parquet.removesuffix(PARQUET_END)}
        else:
            row = {"result": pickle.dumps(each)}
        yield pa.RecordBatch.from_pylist([row], _WITH_PARTS)


def _shares(split: Callable[[Batches], Iterable[tuple[int, bytes]]], parts: Iterable[pa.RecordBatch]) -> Batches:
    for bucket, share in split(records(parts)):
        yield pa.record_batch({"bucket": pa.array([bucket], pa.int32()), "share": pa.array([share], pa.binary())})


def _each_bucket[R](task: Callable[[Iterator[pa.Buffer]], R], batches: Batches) -> Iterator[R]:
    rows = (row for batch in batches for row in zip(batch["bucket"].to_pylist(), batch["share"], strict=True))
    for _, shares in groupby(rows, itemgetter(0)):
        yield task(share.as_buffer() for _, share in shares)
