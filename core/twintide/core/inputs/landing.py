"""Following a source's files as they appear, grow and get renamed."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from twintide.core.inputs.files import DIGESTED, Damaged, Files, ProjectFiles, Stat, Unreadable
from twintide.core.inputs.packed import Unpacking, signature
from twintide.core.inputs.records import read_records
from twintide.core.project.spec import Source
from twintide.core.state.parts import Progress

QUIET_SECONDS = 10
"""How long a running stream waits before it takes a last line that has no line end."""
RENAME_SECONDS = 86_400
"""For how long a file that is gone is recognised under another name. Under its own, it is for ever."""


def _digests(file: BinaryIO, offset: int) -> dict[str, str]:
    def digest(start: int) -> str:
        file.seek(start)
        return hashlib.sha256(file.read(min(DIGESTED, offset))).hexdigest()[:16]

    return {"head": digest(0), "tail": digest(max(0, offset - DIGESTED))}


def _continues(file: BinaryIO, progress: Progress) -> bool:
    """Whether the file starts with what was read."""
    return _is_done(file, progress) or _digests(file, progress.offset) == {"head": progress.head, "tail": progress.tail}


def _is_done(file: BinaryIO, progress: Progress) -> bool:
    return bool(progress.packed) and progress.packed == signature(file)


def _original(name: str) -> str:
    """What a file was called before it was compressed."""
    return name.rpartition(".")[0]


def file_records(path: Path, source: Source) -> Iterator[pa.Table]:
    """All the records of one file or archive."""
    with closing(Unpacking(ProjectFiles(Path()))) as files:
        for name in files.expand({str(path): Stat(0, 0)}):
            with files.open(name) as file:
                yield from (records for records, _ in read_records(file, name, source, Progress(), complete=True))


@dataclass
class Landing:
    """`files` and `stopped` run ahead of the manifest, so a landing is dropped if a commit fails."""

    place: Files
    source: Source
    files: dict[str, Progress]
    """Those that are there, and those that went lately."""
    recall: Callable[[Collection[str]], Mapping[str, Progress]] = lambda _: {}
    """Looks names up among all that were ever committed."""
    clock: Callable[[], float] = time.time
    stopped: dict[str, str] = field(default_factory=dict)
    """Why each file that can't be read on was stopped."""
    changes: dict[str, Progress | None] = field(default_factory=dict)
    """What has happened to `files` since this was last cleared."""
    _finished: dict[str, Stat] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._plain = Unpacking(self.place)

    def read(self, *, complete: bool) -> Iterator[pa.Table]:
        """The records that are new. At each table, `files` includes it."""
        with closing(self._plain):
            yield from self._read(self._plain.expand(self.place.stats(self.source.files)), complete=complete)

    def _read(self, stats: Mapping[str, Stat], *, complete: bool) -> Iterator[pa.Table]:
        self.stopped = {name: why for name, why in self.stopped.items() if name in stats}
        gone = {*self._finished, *(name for name, at in self.files.items() if not at.missed)} - stats.keys()
        # A compressed copy that waited for its original to go now takes over from it.
        self._finished = {name: at for name, at in self._finished.items() if gone.isdisjoint([name, _original(name)])}
        self._note_presence(stats)
        changed = [name for name, stat in stats.items() if self._finished.get(name) != stat]
        self._follow_renames(changed, set(stats))
        for name in changed:
            quiet = complete or time.time() - stats[name].modified_ns / 1e9 > QUIET_SECONDS
            self.stopped.pop(name, None)
            try:
                yield from self._read_file(name, stats, complete=quiet)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.stopped[name] = f"{name} can't be read: {error.strerror}."
            except Damaged as error:
                if quiet:
                    self.stopped[name], self._finished[name] = str(error), stats[name]
            except Unreadable as error:
                self.stopped[name] = str(error)
            else:
                if quiet:
                    self._finished[name] = stats[name]

    def _note(self, name: str, progress: Progress | None) -> None:
        if self.files.get(name) != progress:
            self.changes[name] = progress
        if progress:
            self.files[name] = progress
        else:
            del self.files[name]

    def _note_presence(self, present: Collection[str]) -> None:
        now = int(self.clock())
        if unknown := [name for name in present if name not in self.files and name not in self.changes]:
            self.files |= self.recall(unknown)
        for name, progress in list(self.files.items()):
            if (name in present) == bool(progress.missed):
                self._note(name, progress.but(missed=0 if name in present else now))
            elif progress.missed and now - progress.missed > RENAME_SECONDS and name not in self.changes:
                del self.files[name]

    def _read_file(self, name: str, present: Collection[str], *, complete: bool) -> Iterator[pa.Table]:
        with self._plain.open(name) as file:
            progress, packed = self.files.get(name, Progress()), signature(file)
            if _is_done(file, progress) or (packed and not progress.offset and self._is_copy(file, name, present)):
                return
            if progress.offset and not _continues(file, progress):
                raise Unreadable(
                    f"{name} has changed within the {progress.offset:,} bytes that were read. "
                    "Restore it, or give it a new name to have it read from its start."
                )
            for records, moved in read_records(file, name, self.source, progress, complete=complete or bool(packed)):
                self._note(name, moved.but(packed="", **_digests(file, moved.offset)))
                yield records
            if packed and name in self.files:
                self._note(name, self.files[name].but(packed=packed))

    def _is_copy(self, file: BinaryIO, name: str, present: Collection[str]) -> bool:
        """Whether a compressed file holds what was read from its original, which is still there."""
        original = _original(name)
        read = self.files.get(original) if original in present else None
        if not read or not _continues(file, read):
            return False
        if file.seek(0, 2) > read.offset:
            raise Damaged(f"{name} holds what was read from {original}, and more. Remove {original}.")
        return True

    def _follow_renames(self, changed: list[str], present: set[str]) -> None:
        """Progress goes with the content: a file takes over that of a path which has lost what was read from it."""
        strangers = [name for name in changed if not self._match(name, {name: self.files.get(name)})]
        if not strangers:
            return
        orphans = {name: at for name, at in self.files.items() if name not in present or name in strangers}
        moves = {}
        for name in strangers:
            if old := self._match(name, orphans):
                moves[name] = orphans.pop(old)
                self._note(old, None)
        for name, progress in moves.items():
            self._note(name, progress.but(missed=0))

    def _match(self, name: str, candidates: Mapping[str, Progress | None]) -> str | None:
        """Of the candidates that the file continues, the one that had got furthest."""
        if not any(candidates.values()):
            return None
        with suppress(OSError, Damaged), self._plain.open(name) as file:
            head = _digests(file, DIGESTED)["head"]
            likely = {old: at for old, at in candidates.items() if at and (at.offset < DIGESTED or at.head == head)}
            fitting = [old for old, at in likely.items() if _continues(file, at)]
            return max(fitting, key=lambda old: likely[old].offset, default=None)
        return None
