"""Log files, held open so that rotation can't take one away half read."""

import errno
import io
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from twintide.core.inputs.files import Stat
from twintide.core.inputs.landing import QUIET_SECONDS
from twintide.core.project.folder import matching_files

_COMPRESSED = (".gz", ".bz2", ".zst", ".xz", ".zip")
"""What a rotated log is packed into, after it has been read."""
_KEPT_SECONDS = 60
"""For how long a file that has left the globs must have been quiet before it is let go."""
_COMPARED_BYTES = 4096


@dataclass
class _Log:
    name: str
    descriptor: int
    listed: Stat | None = None
    quiet_since: float = 0

    def stat(self) -> Stat:
        found = os.fstat(self.descriptor)
        return Stat(found.st_size, found.st_mtime_ns, found.st_ino)

    def head(self) -> bytes:
        return os.pread(self.descriptor, _COMPARED_BYTES, 0)


class _Reading(io.FileIO):
    """Ends if the file is truncated meanwhile, since its reader would go on in the middle of the new content."""

    def __init__(self, log: _Log) -> None:
        super().__init__(log.descriptor, closefd=False)
        self._log, self._head = log, log.head()
        self.seek(0)

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if not self._log.head().startswith(self._head):
            raise FileNotFoundError(errno.ENOENT, "it was truncated", self._log.name)
        return data


class Logs:
    """Whoever calls `stats` must have read all that its last call listed, or call `forget_listing`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._held: dict[tuple[int, int], _Log] = {}
        self._listed: dict[str, _Log] = {}
        self.faults: dict[str, str] = {}
        """Why each file that can't be opened was left out."""

    def stats(self, patterns: Sequence[str]) -> dict[str, Stat]:
        """Oldest first, so that the end of a rotated file comes before the start of the next."""
        present, now = self._find(patterns), time.monotonic()
        for identity, log in list(self._held.items()):
            log.name = present.get(identity, f"a rotated file ({identity[0]}:{identity[1]})")
            if identity in present or log.stat() != log.listed:
                log.quiet_since = now
            elif now - log.quiet_since > _KEPT_SECONDS:
                os.close(self._held.pop(identity).descriptor)
        copying = self._being_copied()
        self._listed = {log.name: log for log in self._held.values() if log.name not in copying}
        stats = {name: log.stat() for name, log in self._listed.items()}
        for name, log in self._listed.items():
            log.listed = stats[name]
        return dict(sorted(stats.items(), key=lambda item: item[1].modified_ns))

    def open(self, name: str) -> BinaryIO:
        return _Reading(self._listed[name])

    def forget_listing(self) -> None:
        """What was last listed may not have been read, so none of it is let go yet."""
        for log in self._held.values():
            log.quiet_since = time.monotonic()

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1].descriptor)

    def _find(self, patterns: Sequence[str]) -> dict[tuple[int, int], str]:
        present, self.faults = {}, {}
        for name in matching_files(self._root, patterns):
            if name.endswith(_COMPRESSED):
                continue
            try:
                descriptor = os.open(self._root / name, os.O_RDONLY)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.faults[name] = f"{name} can't be read: {error.strerror}."
                continue
            found = os.fstat(descriptor)
            present[identity := (found.st_dev, found.st_ino)] = name
            if self._held.setdefault(identity, _Log(name, descriptor)).descriptor != descriptor:
                os.close(descriptor)
        return present

    def _being_copied(self) -> set[str]:
        """Between copytruncate's two steps both files wait, so that the copy takes over the original's position."""
        names = set()
        for new in (log for log in self._held.values() if log.listed is None):
            if not (head := new.head()):
                names.add(new.name)
            elif time.time() - new.stat().modified_ns / 1e9 < QUIET_SECONDS:
                originals = [old.name for old in self._held.values() if old.listed and old.head().startswith(head)]
                names.update([new.name, *originals] if originals else [])
        return names
