"""Tasks and the archive, on Spark. The JVM does all of the archive's I/O, so any Hadoop file system will do."""

import json
import os
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from twintide.core.cluster import Batches, R, T, Task, own_files
from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import Topics
from twintide.core.state.objects import open_objects
from twintide.core.state.parts import Range
from twintide.core.state.snapshot import Snapshot
from twintide.core.store.address import Address
from twintide.spark import kafka
from twintide.spark.session import explained

_ARCHIVED = "value binary, header binary, origin string, part int, position long, stamp timestamp, commit long"
_PARQUET = {
    "compression": "zstd",
    "parquet.compression.codec.zstd.level": "1",
    "parquet.enable.dictionary#value": "false",
}


class SparkCluster:
    def __init__(self, spark: SparkSession, address: Address, archive: str, topics: Topics | None) -> None:
        self.spark = spark
        self.topics = topics
        self.slots = spark.sparkContext.defaultParallelism
        self._address = address
        self._root = archive
        self._hadoop: Any = spark.sparkContext._jvm.org.apache.hadoop.fs  # type: ignore[union-attr]
        self._files = self._path("").getFileSystem(spark.sparkContext._jsc.hadoopConfiguration())

    def map(self, task: Task[T, R], items: Sequence[T]) -> list[R]:
        with explained():
            return (
                self.spark.sparkContext.parallelize(items, len(items))
                .map(partial(_call, self._address, task))
                .collect()
            )

    def run(self, frame: DataFrame, task: Task[Batches, R]) -> list[R]:
        """Run a task on each partition of a frame."""
        return self._collect(frame, partial(_once, partial(_call, self._address, task)))

    def scan(self, files: Sequence[str], task: Task[Batches, R]) -> list[R]:
        with explained():
            return self.run(self._read(files), task)

    def shuffle(
        self,
        files: Sequence[str],
        split: Task[Batches, Iterable[tuple[int, bytes]]],
        buckets: int,
        task: Task[Iterator[bytes], R],
    ) -> list[R]:
        with explained():
            shares = self._read(files).mapInArrow(partial(_shares, self._address, split), "bucket int, share binary")
            gathered = shares.repartition(buckets, "bucket").sortWithinPartitions("bucket")
            return self._collect(gathered, partial(_each_bucket, partial(_call, self._address, task)))

    def copy_range(self, offsets: Range, commit: int, name: str) -> int:
        if self.topics is None:
            raise TwintideError(f"Records of {offsets.topic} wait to be archived, and the profile has no Kafka.")
        extent = self.topics.extent(offsets.topic)
        if extent is None or extent.topic_id != offsets.topic_id:
            return 0
        end = {part: min(offset, extent.latest[part]) for part, offset in offsets.end.items()}
        start = {
            part: first for part in end if (first := max(offsets.start.get(part, 0), extent.earliest[part])) < end[part]
        }
        if not start:
            return 0
        bounds = {
            "assign": json.dumps({offsets.topic: list(start)}),
            "startingOffsets": kafka.offsets_option(offsets.topic, start),
            "endingOffsets": kafka.offsets_option(offsets.topic, {part: end[part] for part in start}),
        }
        counted = Observation()
        with explained(), self._in_background():
            # What goes missing during the copy shows in the count.
            source = self.spark.read.format("kafka").options(**kafka.options(self.topics.bootstrap), **bounds)
            records = source.options(includeHeaders="true", failOnDataLoss="false").load()
            kept = records.selectExpr(*kafka.record_columns(headers=True), f"{commit}L AS commit", "key", "headers")
            kept.observe(counted, F.count("*").alias("records")).write.options(**_PARQUET).parquet(self._url(name))
            count = int(counted.get["records"])
        self._make_durable(name)
        return count if self.topics.identity(offsets.topic) == offsets.topic_id else 0

    def add_file(self, parquet: Path, name: str) -> None:
        with explained():
            self._files.moveFromLocalFile(self._hadoop.Path(parquet.as_uri()), self._path(f"{name}/part-0.parquet"))
        self._make_durable(name)

    def list_files(self) -> list[str]:
        with explained():
            if not self._files.exists(self._path("")):
                return []
            folders = [
                each.getPath().getName() for each in self._files.listStatus(self._path("")) if each.isDirectory()
            ]
            found = ((f, each.getPath().getName()) for f in folders for each in self._files.listStatus(self._path(f)))
            return [f"{folder}/{name}" for folder, name in found]

    def require_archive(self, snapshot: Snapshot) -> None:
        """Refuse to go on with an archive other than the one that holds the store's records."""
        newest = [file.name for source in snapshot.manifest.sources for file in snapshot.catalog(source).files[-1:]]
        with explained():
            found = not newest or self._files.exists(self._path(newest[0])) or own_files(snapshot.manifest, self)
        if not found:
            raise TwintideError(
                f"The store of {self._address.project} has its raw records in another archive than {self._root}. "
                "Point `archive` in the profile at them; or, for a new project, choose another name."
            )

    def delete_file(self, name: str) -> None:
        with explained():
            self._files.delete(self._path(name), True)

    def _url(self, name: str) -> str:
        return f"{'' if '://' in self._root else 'file://'}{self._root}/{name}"

    def _path(self, name: str) -> Any:
        return self._hadoop.Path(self._url(name))

    def _read(self, files: Sequence[str]) -> DataFrame:
        # Spark takes each path for a glob.
        urls = (re.sub(r"[\[\]{}*?\\]", r"\\\g<0>", self._url(name)) for name in files)
        return self.spark.read.schema(_ARCHIVED).parquet(*urls)

    def _collect(self, frame: DataFrame, results: Callable[[Batches], Iterable[R]]) -> list[R]:
        with explained():
            rows = frame.mapInArrow(partial(_pickled, results), "result binary").collect()
        return [pickle.loads(row.result) for row in rows]

    def _make_durable(self, name: str) -> None:
        """Hadoop doesn't sync local files, and the manifest is about to say that they are safe."""
        if "://" not in self._root:
            folder = Path(self._root, name)
            for path in (*folder.iterdir(), folder, folder.parent):
                descriptor = os.open(path, os.O_RDONLY)
                os.fsync(descriptor)
                os.close(descriptor)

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


def _once(task: Callable[[Batches], R], batches: Batches) -> list[R]:
    return [task(batches)]


def _pickled(results: Callable[[Batches], Iterable[object]], batches: Iterable[pa.RecordBatch]) -> Batches:
    for result in results(iter(batches)):
        yield pa.record_batch({"result": pa.array([pickle.dumps(result)], pa.binary())})


def _shares(
    address: Address, split: Task[Batches, Iterable[tuple[int, bytes]]], batches: Iterable[pa.RecordBatch]
) -> Batches:
    for bucket, share in _call(address, split, iter(batches)):
        yield pa.record_batch({"bucket": pa.array([bucket], pa.int32()), "share": pa.array([share], pa.binary())})


def _each_bucket(task: Callable[[Iterator[bytes]], R], batches: Batches) -> Iterator[R]:
    rows = (row for batch in batches for row in zip(batch["bucket"].to_pylist(), batch["share"], strict=True))
    for _, shares in groupby(rows, itemgetter(0)):
        yield task(share.as_py() for _, share in shares)
