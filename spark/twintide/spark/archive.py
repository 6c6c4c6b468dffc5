"""The archive's folder. The JVM does all of its I/O, so any Hadoop file system will do."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from twintide.core.archive import decode_part
from twintide.core.cluster import Batches
from twintide.spark.session import explained

PARQUET_END = b"PAR1"


def records(parts: Iterable[pa.RecordBatch]) -> Batches:
    for batch in parts:
        for path, content in zip(*batch.columns, strict=True):
            yield from decode_part(path.as_py(), content.as_buffer())


class Archive:
    def __init__(self, spark: SparkSession, root: str) -> None:
        self.root = root
        self._spark = spark
        self._hadoop: Any = spark.sparkContext._jvm.org.apache.hadoop.fs  # type: ignore[union-attr]
        with explained():
            self._files = self._path("").getFileSystem(spark.sparkContext._jsc.hadoopConfiguration())

    def read(self, names: Sequence[str]) -> DataFrame:
        """The files' parts, for `records`. Python decodes them, which spares the JVM all work on rows."""
        # Spark takes each path for a glob.
        urls = [re.sub(r"[\[\]{}*?\\]", r"\\\g<0>", self._url(name)) for name in names]
        return self._spark.read.format("binaryFile").load(urls).select("path", "content")

    def size(self, name: str) -> int:
        with explained():
            return sum(part.getLen() for part in self._list(name))

    def write(self, parts: DataFrame, names: Mapping[str, str]) -> None:
        """Store rows of (source, part) in each source's file. A part is Parquet, less its last bytes.

        Spark can't write bytes as they are, but it can write each row as a file of one line, with those as its end.
        """
        staging = f"{next(iter(names.values()))}/_staging"
        lines = parts.selectExpr("source", "CAST(part AS STRING)").write.mode("overwrite").partitionBy("source")
        lines.options(lineSep=PARQUET_END.decode(), maxRecordsPerFile=1, compression="none").text(self._url(staging))
        for source, name in names.items():
            for n, part in enumerate(self._list(f"{staging}/source={source}")):
                self._files.mkdirs(self._path(name))
                if not self._files.rename(part.getPath(), self._path(f"{name}/part-{n}.parquet")):
                    raise OSError(f"The archive can't rename {part.getPath().toString()}.")
        self.delete(staging)
        for name in names.values():
            self._make_durable(name)

    def add(self, parts: Sequence[Path], name: str) -> None:
        with explained():
            for n, part in enumerate(parts):
                self._files.moveFromLocalFile(
                    self._hadoop.Path(f"file://{part}"), self._path(f"{name}/part-{n}.parquet")
                )
        self._make_durable(name)

    def replicate(self, name: str, copies: int) -> None:
        with explained():
            for part in self._list(name):
                self._files.setReplication(part.getPath(), copies)

    def has(self, name: str) -> bool:
        with explained():
            return bool(self._files.exists(self._path(name)))

    def names(self) -> list[str]:
        with explained():
            sources = [each.getPath().getName() for each in self._list("") if each.isDirectory()]
            return [f"{source}/{each.getPath().getName()}" for source in sources for each in self._list(source)]

    def delete(self, name: str) -> None:
        with explained():
            self._files.delete(self._path(name), True)

    def _list(self, name: str) -> Iterator[Any]:
        return iter(self._files.listStatus(self._path(name)) if self.has(name) else ())

    def _url(self, name: str) -> str:
        return f"{'' if '://' in self.root else 'file://'}{self.root}/{name}"

    def _path(self, name: str) -> Any:
        return self._hadoop.Path(self._url(name))

    def _make_durable(self, name: str) -> None:
        """Hadoop doesn't sync local files, and the manifest is about to say that they are safe."""
        if "://" not in self.root and (folder := Path(self.root, name)).exists():
            for path in (*folder.iterdir(), folder, folder.parent):
                descriptor = os.open(path, os.O_RDONLY)
                os.fsync(descriptor)
                os.close(descriptor)
