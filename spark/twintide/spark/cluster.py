"""The cluster, on Spark."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, cast

import pyarrow as pa
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from twintide.core.archive import encode_part, own_files, spooling
from twintide.core.cluster import Aside, Batches, R, Records, Shelf, T, Task
from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import Topics
from twintide.core.state.objects import Objects, open_objects
from twintide.core.state.parts import Range
from twintide.core.state.snapshot import Snapshot
from twintide.core.store.address import Address
from twintide.infra.settings import requested_slots
from twintide.spark import kafka
from twintide.spark.archive import PARQUET_END, Archive
from twintide.spark.landed import HadoopFiles
from twintide.spark.results import SparkShelf, collect
from twintide.spark.session import explained

_ONLY = "only"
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
        if spark.sparkContext.master == "yarn":
            # A job that has no executor yet, or whose executors can't reach the store, must take no lease or pin.
            self.map(_reach_store, [None])

    @property
    def slots(self) -> int:
        return max(self._requested, self.spark.sparkContext.defaultParallelism)

    def shelf(self) -> AbstractContextManager[Shelf]:
        return closing(SparkShelf(self.spark))

    def map(self, task: Task[T, R | Aside[R]], items: Sequence[T], shelf: Shelf | None = None) -> list[R]:
        with explained():
            if shelf:
                numbers = self.spark.range(len(items), numPartitions=len(items))
                return collect(numbers, partial(_each_item, self._bound(task), items), shelf)
            return cast(
                list[R], self.spark.sparkContext.parallelize(items, len(items)).map(self._bound(task)).collect()
            )

    def scan(self, files: Sequence[str], task: Task[Batches, R | Aside[R]], shelf: Shelf | None = None) -> list[R]:
        with explained():
            return collect(self._archive.read(files), partial(_once, self._bound(task)), shelf)

    def shuffle(
        self,
        files: Sequence[str],
        split: Task[Batches, Iterable[tuple[int, bytes]]],
        buckets: int,
        task: Task[Iterator[bytes], R | Aside[R]],
        shelf: Shelf | None = None,
    ) -> list[R]:
        with explained():
            shares = self._archive.read(files).mapInArrow(
                partial(_shares, self._bound(split)), "bucket int, share binary"
            )
            gathered = shares.repartition(buckets, "bucket").sortWithinPartitions("bucket")
            return collect(gathered, partial(_each_bucket, self._bound(task)), shelf)

    def consume(
        self, rows: DataFrame, topics: Mapping[str, str], task: Task[Records, R], files: Mapping[str, str], commit: int
    ) -> list[R]:
        """Run a task on each partition of Kafka's rows. With `files`, archive each source's records on the way."""
        with explained():
            if not files:
                return collect(rows, partial(_consumed, self._bound(task), topics))
            return self._archiving(rows, partial(_consumed_and_kept, self._bound(task), topics, commit), files)

    def rewrite(self, files: Sequence[str], task: Task[Batches, Iterable[pa.Table]], tasks: int, name: str) -> int:
        with explained(), self._in_background():
            rows = self._archive.read(files, whole=True).coalesce(tasks)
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
        with explained(), self._in_background():
            rows = self.spark.read.format("kafka").options(**kafka.options(self.topics.bootstrap), **left).load()
            counts = self.consume(rows.select(*kafka.COLUMNS), {_ONLY: topic}, _count, {_ONLY: name}, commit)
        return sum(counts) if self.topics.identity(topic) == offsets.topic_id else 0

    def add_file(self, parts: Sequence[Path], name: str) -> None:
        self._archive.add(parts, name)

    def hadoop_files(self) -> HadoopFiles:
        return HadoopFiles(self.spark)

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

    def _archiving(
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


def _call(address: Address, task: Task[T, R], item: T) -> R:
    return task(open_objects(address), item)


def _reach_store(objects: Objects, _: None) -> None:
    objects.store.read_manifest()


def _once(task: Callable[[Batches], R], batches: Batches) -> list[R]:
    return [task(batches)]


def _each_item(task: Callable[[T], R], items: Sequence[T], numbers: Batches) -> Iterator[R]:
    return (task(items[number]) for batch in numbers for number in batch["id"].to_pylist())


def _count(_: Objects, records: Records) -> int:
    return sum(table.num_rows for _, table in records)


def _consumed(task: Callable[[Records], R], topics: Mapping[str, str], batches: Batches) -> list[R]:
    return [task(kafka.records(topics, batches))]


def _consumed_and_kept(
    task: Callable[[Records], R], topics: Mapping[str, str], commit: int, batches: Batches
) -> Iterator[R | _Part]:
    with spooling(commit) as spool:
        parts: list[tuple[str, Path]] = []

        def kept() -> Records:
            for source, table in kafka.records(topics, batches):
                parts.append((source, spool(table)))
                yield source, table

        yield task(kept())
        yield from (_Part(source, path.read_bytes()) for source, path in parts)


def _rewritten(task: Callable[[Batches], Iterable[pa.Table]], batches: Batches) -> Iterator[int | _Part]:
    for table in task(batches):
        if table.num_rows:
            yield from (table.num_rows, _Part(_ONLY, encode_part(table)))


def _with_parts(work: Callable[[Batches], Iterable[object]], batches: Iterable[pa.RecordBatch]) -> Batches:
    for each in work(iter(batches)):
        if isinstance(each, _Part):
            row = {"source": each.source, "part": each.parquet.removesuffix(PARQUET_END)}
        else:
            row = {"result": pickle.dumps(each)}
        yield pa.RecordBatch.from_pylist([row], _WITH_PARTS)


def _shares(split: Callable[[Batches], Iterable[tuple[int, bytes]]], batches: Iterable[pa.RecordBatch]) -> Batches:
    for bucket, share in split(iter(batches)):
        yield pa.record_batch({"bucket": pa.array([bucket], pa.int32()), "share": pa.array([share], pa.binary())})


def _each_bucket(task: Callable[[Iterator[bytes]], R], batches: Batches) -> Iterator[R]:
    rows = (row for batch in batches for row in zip(batch["bucket"].to_pylist(), batch["share"], strict=True))
    for _, shares in groupby(rows, itemgetter(0)):
        yield task(share.as_py() for _, share in shares)
