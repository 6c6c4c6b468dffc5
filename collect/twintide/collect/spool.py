"""A bounded queue on disk, between a listener and a sink that may be away."""

import logging
import os
import struct
import threading
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from twintide.collect.disk import make_folder, sync
from twintide.collect.groups import Group
from twintide.collect.meter import Meter

log = logging.getLogger(__name__)
_FILE_BYTES = 8 << 20
_SCHEMA = pa.schema({"value": pa.binary()})
_FRAME = struct.Struct("<III")
"""The lengths of a group's header and of its values, which follow, and their checksum."""


class Spool:
    """Numbered files of frames. Any thread can append; one takes the oldest file, and removes it when it is safe."""

    def __init__(self, folder: Path, most_bytes: int, meter: Meter) -> None:
        make_folder(folder)
        self.folder, self._most_bytes = folder, most_bytes
        self._files = sorted(folder.glob("*.spool"))
        self._number = int(self._files[-1].stem) if self._files else 0
        self._bytes = sum(file.stat().st_size for file in self._files)
        self._open: BinaryIO | None = None
        self._lock = threading.Lock()
        meter.spooled.set_function(lambda: self._bytes)

    def append(self, groups: Sequence[Group]) -> bool:
        """Whether the records are now on disk. An empty spool takes even what is larger than its bound."""
        data = b"".join(_frame(group) for group in groups if len(group.values))
        if not data:
            return True
        try:
            with self._lock:
                if self._bytes and self._bytes + len(data) > self._most_bytes:
                    return False
                descriptor = self._write(data)
            # Outside the lock, so that writers share one flush of the disk.
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            log.warning("%s can't be written to: %s.", self.folder, error.strerror)
            return False
        return True

    def oldest(self) -> Path | None:
        with self._lock:
            if len(self._files) == 1:
                self.close()
            return self._files[0] if self._files else None

    def is_behind(self) -> bool:
        """Whether a full file is waiting."""
        return len(self._files) > 1

    def remove(self, file: Path) -> None:
        with self._lock:
            self._bytes -= file.stat().st_size
            self._files.remove(file)
        file.unlink()

    def close(self) -> None:
        """The next append starts a new file."""
        if self._open:
            self._open.close()
            self._open = None

    def _write(self, data: bytes) -> int:
        if self._open is None:
            self._number += 1
            path = self.folder / f"{self._number:016}.spool"
            self._open = path.open("xb", buffering=0)
            self._files.append(path)
            sync(self.folder)
        file, rest = self._open, memoryview(data)
        try:
            while rest:
                written = file.write(rest)
                self._bytes, rest = self._bytes + written, rest[written:]
            return os.dup(file.fileno())
        finally:
            # Nothing may follow a torn frame.
            if rest or file.tell() >= _FILE_BYTES:
                self.close()


def read_spooled(file: Path) -> Iterator[Group]:
    for header, alike in groupby(_frames(file), key=lambda group: group.header):
        yield Group(pa.concat_arrays([group.values for group in alike]), header)


def _frame(group: Group) -> bytes:
    header = group.header or b""
    values: bytes = pa.record_batch([group.values], schema=_SCHEMA).serialize().to_pybytes()
    return _FRAME.pack(len(header), len(values), zlib.crc32(values, zlib.crc32(header))) + header + values


def _frames(path: Path) -> Iterator[Group]:
    with path.open("rb") as file:
        while lengths := file.read(_FRAME.size):
            header_bytes, value_bytes, checksum = _FRAME.unpack(lengths.ljust(_FRAME.size))
            header, values = file.read(header_bytes), file.read(value_bytes)
            if not values or zlib.crc32(values, zlib.crc32(header)) != checksum:
                log.warning("%s ends in a broken write, which is left out. A crash leaves one, unconfirmed.", path)
                return
            yield Group(pa.ipc.read_record_batch(pa.py_buffer(values), _SCHEMA)["value"], header or None)
