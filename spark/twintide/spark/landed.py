"""A source's files on HDFS, or on any other file system that the JVM's Hadoop client reaches."""

import errno
import io
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from twintide.core.inputs.files import Stat
from twintide.infra.hadoop_jvm import cause
from twintide.spark.session import explained

_STATUS = re.compile(r"\{path=(.*?); isDirectory=(\w+); (?:length=(\d+); .*?)?modification_time=(\d+);", re.S)
_LEAST_PAUSE_SECONDS = 2


class HadoopFiles:
    def __init__(self, spark: SparkSession) -> None:
        self._jvm: Any = spark.sparkContext._jvm
        self._conf = spark.sparkContext._jsc.hadoopConfiguration()
        self._listed: dict[str, Stat] = {}
        self._due = 0.0

    def stats(self, patterns: Sequence[str]) -> dict[str, Stat]:
        """The NameNode is shared, so listing takes at most a tenth of the time."""
        if (started := time.monotonic()) >= self._due:
            with explained():
                self._listed = dict(
                    sorted(file for pattern in patterns for file in self._matching(pattern.rstrip("/")))
                )
            self._due = started + max(_LEAST_PAUSE_SECONDS, 10 * (time.monotonic() - started))
        return dict(self._listed)

    def _matching(self, pattern: str) -> Iterator[tuple[str, Stat]]:
        path = self._jvm.org.apache.hadoop.fs.Path(pattern)
        wanted = pattern.split("/")[3:]
        # One text for the whole listing, since each call into the JVM costs a round trip.
        listing = self._jvm.org.apache.commons.lang3.ArrayUtils.toString(
            path.getFileSystem(self._conf).globStatus(path)
        )
        for url, folder, size, modified in _STATUS.findall(listing):
            found = url.split("/")[-len(wanted) :]
            if folder == "true":
                yield from self._matching(f"{pattern}/*") if found == wanted else ()
            elif not any(_hidden(name) and name[0] != glob[:1] for name, glob in zip(found, wanted, strict=True)):
                # Named as the pattern spells it, so that a failover or a new address makes no file look new.
                yield "/".join([*pattern.split("/")[:3], *found]), Stat(int(size), int(modified) * 10**6)

    def open(self, name: str) -> BinaryIO:
        with _as_os_error():
            path = self._jvm.org.apache.hadoop.fs.Path(name)
            files = path.getFileSystem(self._conf)
            size = files.getFileStatus(path).getLen()
            # The length of a file that is being written ends at a block, in the middle of a record.
            if files.getScheme() == "hdfs" and not (
                files.isFileClosed(path) and files.getFileStatus(path).getLen() == size
            ):
                raise FileNotFoundError(name)
            return cast(BinaryIO, _File(files.open(path), size))


def _hidden(name: str) -> bool:
    return name.startswith((".", "_")) or name.endswith("._COPYING_")


class _File(io.RawIOBase):
    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size, self._at = stream, size, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._at
        if left <= 0:
            return b""
        with _as_os_error():
            self._stream.seek(self._at)
            data = bytes(self._stream.readNBytes(left if size < 0 else min(size, left)))
        self._at += len(data)
        return data

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        raise OSError(errno.ENOENT if "FileNotFoundException" in cause(error) else errno.EIO, cause(error)) from None
