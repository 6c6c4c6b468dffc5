"""Compressed files and zip archives, shown as the plain files that they hold."""

import bz2
import gzip
import hashlib
import io
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

from twintide.core.inputs.files import DIGESTED, Damaged, Files, Stat, is_of_machine

MOST_EXPANSION = 500
FREE_BYTES = 100 << 20
"""What any file may unpack to, however small it is."""
MOST_MEMBERS = 100_000
_STEP_BYTES = 1 << 20
_CODECS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d%s" % (level, block): bz2.open for level in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")},
}
_BROKEN = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, NotImplementedError)
_LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


@contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (*_BROKEN, ValueError) as error:
        if is_of_machine(error):
            raise
        raise Damaged(
            f"{name} is cut off or damaged: {str(error).rstrip('.') or 'it ends early'}. Copy it again."
        ) from error


def _require_modest(name: str, unpacked: int, packed: int) -> None:
    if unpacked > FREE_BYTES + MOST_EXPANSION * packed:
        raise Damaged(f"{name} unpacks to over {MOST_EXPANSION} times its size. If that is right, unpack it yourself.")


class Unpacked(io.RawIOBase):
    """Seeking is cheap forward, a little way back, and to the start. Asking for the size checks all the content."""

    def __init__(self, name: str, signature: str, start: Callable[[], Any], consumed: Callable[[], int]) -> None:
        """`signature` recognises the file without unpacking it. `consumed` counts the packed bytes read so far."""
        self.signature = signature
        self._name, self._start, self._consumed = name, start, consumed
        self._stream: Any = None
        self._window = b""
        self._window_at = self._at = 0

    @cached_property
    def size(self) -> int:
        size, self._stream = 0, None
        with _unpacking(self._name), self._start() as stream:
            while step := len(stream.read(_STEP_BYTES)):
                _require_modest(self._name, size := size + step, self._consumed())
        return size

    @cached_property
    def _head(self) -> bytes:
        self._stream = None
        with self._start() as stream:
            return bytes(stream.read(DIGESTED))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (self.size if whence == io.SEEK_END else self._at if whence == io.SEEK_CUR else 0)
        return self._at

    def read(self, size: int = -1) -> bytes:
        start, end = self._at, self._at + size if size >= 0 else self.size
        with _unpacking(self._name):
            head = self._head
            data = head[start:end] if end <= DIGESTED else self._read(start, end)
        self._at += len(data)
        return data

    def _read(self, start: int, end: int) -> bytes:
        if self._stream is None or start < self._window_at:
            self._stream, self._window, self._window_at = self._start(), b"", 0
        kept = max(start - DIGESTED, self._window_at)
        while (reached := self._window_at + len(self._window)) < kept:
            self._window, self._window_at = self._stream.read(min(_STEP_BYTES, kept - reached)), reached
            if not self._window:
                return b""
        more: bytes = self._stream.read(max(0, end - reached))
        self._window = self._window[kept - self._window_at :] + more
        self._window_at = kept
        return self._window[start - kept : end - kept]


def signature(file: BinaryIO) -> str:
    """Empty for a file that isn't packed."""
    return file.signature if isinstance(file, Unpacked) else ""


def _plain(file: BinaryIO, name: str) -> BinaryIO:
    head = file.read(DIGESTED)
    codec = next((codec for mark, codec in _CODECS.items() if head.startswith(mark)), None)
    if codec is None:
        return file

    def start() -> Any:
        file.seek(0)
        return codec(file)

    if not (known := signature(file)):
        file.seek(max(0, (size := file.seek(0, io.SEEK_END)) - DIGESTED))
        known = hashlib.sha256(b"%d %s %s" % (size, head, file.read(DIGESTED))).hexdigest()[:16]
    return cast(BinaryIO, Unpacked(name, known, start, file.tell))


class Unpacking:
    """A zip archive is a folder here. One that can't be listed keeps its own name, and fails when it is opened."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._listed: dict[str, tuple[Stat, list[str]]] = {}
        self._members: dict[str, tuple[str, int]] = {}
        self._open: tuple[str, zipfile.ZipFile] | None = None
        self._closing = ExitStack()

    def expand(self, stats: Mapping[str, Stat]) -> dict[str, Stat]:
        self.close()
        self._listed = {name: listed for name, listed in self._listed.items() if stats.get(name) == listed[0]}
        self._members = {name: at for name, at in self._members.items() if at[0] in self._listed}
        return {each: stat for name, stat in stats.items() for each in self._names(name, stat)}

    def _names(self, name: str, stat: Stat) -> list[str]:
        if not _is_zip(name):
            return [name]
        if name not in self._listed:
            try:
                entries = self._archive(name).infolist()
            except Damaged, OSError:
                return [name]
            names, seen = [], Counter[str]()
            for number, entry in enumerate(entries):
                parts = PurePosixPath(entry.filename).parts
                if not (entry.is_dir() or any(part.startswith(".") or part in _LITTER for part in parts)):
                    seen[entry.filename] += 1
                    again = f" ({seen[entry.filename]})" * (seen[entry.filename] > 1)
                    names.append(f"{name}/{entry.filename}{again}")
                    self._members[names[-1]] = name, number
            self._listed[name] = stat, names
        return self._listed[name][1]

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        if name in self._members:
            yield _plain(self._member(name), name)
        elif _is_zip(name):
            self._archive(name)
            # It has become whole since it was listed.
            raise FileNotFoundError(name)
        else:
            with self._files.open(name) as file:
                yield _plain(file, name)

    def close(self) -> None:
        self._open = None
        self._closing.close()

    def _member(self, name: str) -> BinaryIO:
        holder, number = self._members[name]
        archive = self._archive(holder)
        entry = next(iter(archive.infolist()[number : number + 1]), None)
        if entry is None or not name.startswith(f"{holder}/{entry.filename}"):
            raise FileNotFoundError(name)
        if entry.flag_bits & 1:
            raise Damaged(f"{name} has a password. Pack it without one.")
        # Python unpacks the other methods in steps of any size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or _is_zip(name):
            raise Damaged(f"{name} is a zip archive within one, or isn't packed with deflate. Unpack it.")
        known = f"{entry.CRC:08x} {entry.file_size}"
        return cast(BinaryIO, Unpacked(name, known, lambda: archive.open(entry), lambda: entry.compress_size))

    def _archive(self, name: str) -> zipfile.ZipFile:
        """The last one stays open, since listing it again for each member would take quadratic time."""
        if self._open is None or self._open[0] != name:
            self.close()
            file = self._closing.enter_context(self._files.open(name))
            with _unpacking(name):
                archive = self._closing.enter_context(zipfile.ZipFile(file))
            if len(archive.infolist()) > MOST_MEMBERS:
                raise Damaged(f"{name} has over {MOST_MEMBERS:,} members. Split it.")
            _require_modest(name, sum(entry.file_size for entry in archive.infolist()), file.seek(0, io.SEEK_END))
            self._open = name, archive
        return self._open[1]


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")
