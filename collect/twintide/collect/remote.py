"""Polling a folder on a file server."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO, Protocol

from pydantic import TypeAdapter

from twintide.collect.disk import Position
from twintide.collect.groups import groups_of
from twintide.collect.job import Job
from twintide.core.inputs.files import Unreadable
from twintide.core.inputs.landing import file_records
from twintide.core.model import Model, fingerprint
from twintide.core.project.collectors import Folder

Version = tuple[int, str]
"""A file's size, and its time as the server gives it."""


class Remote(Protocol):
    def versions(self, wanted: Callable[[str], bool]) -> dict[str, Version]:
        """The folder's files, by name."""

    def download(self, name: str, file: BinaryIO) -> None:
        """Raises Unreadable if the server refuses this one file."""


class _Taken(Model):
    """The first `records` of a file that had these `size` bytes."""

    size: int = 0
    digest: str = ""
    records: int = 0
    finished: Version | None = None


_TAKEN = TypeAdapter(_Taken)


def poll(job: Job, settings: Folder, connect: Callable[[], AbstractContextManager[Remote]]) -> None:
    """A file is taken once two listings agree on it, since it may be on its way up."""
    done: dict[str, Version] = {}
    faults: dict[str, str] = {}

    def wanted(name: str) -> bool:
        return not name.startswith(".") and any(fnmatchcase(name, pattern) for pattern in settings.files)

    def work() -> None:
        before: dict[str, Version] | None = None
        while True:
            with connect() as remote:
                listed = remote.versions(wanted)
                for name in done.keys() - listed.keys() | faults.keys() - listed.keys():
                    done.pop(name, None)
                    faults.pop(name, None)
                for name, version in sorted((listed.items() & (before or {}).items()) - done.items()):
                    if job.stop.is_set():
                        return
                    faults.pop(name, None)
                    try:
                        if _take(job, remote, name, version):
                            done[name] = version
                    except Unreadable as error:
                        faults[name] = str(error).replace(str(_download_of(job, name)), name)
            job.meter.note_stopped(faults)
            if (job.once and before is not None) or job.stop.wait(settings.settle):
                return
            before = listed

    job.persist(work)


def _download_of(job: Job, name: str) -> Path:
    """The server's name is never part of a path here. A zip archive is known by its ending."""
    return job.state / ("download.zip" if name.lower().endswith(".zip") else "download")


def _take(job: Job, remote: Remote, name: str, version: Version) -> bool:
    """Whether all of this version is now collected. A file that has only grown goes on where it was left."""
    position = Position(job.state / "files" / f"{fingerprint(name)}.json", _TAKEN)
    taken, path = position.load() or _Taken(), _download_of(job, name)
    if taken.finished == version:
        return True
    try:
        with path.open("wb") as file:
            remote.download(name, file)
        if (size := path.stat().st_size) != version[0]:
            return False
        skipped = taken.records if _digest(path, taken.size) == taken.digest else 0
        taken, seen = _Taken(size=size, digest=_digest(path, size), records=skipped), 0
        for group in groups_of(file_records(path, job.source)):
            new, seen = group.values[max(0, skipped - seen) :], seen + len(group.values)
            if len(new):
                job.deliver(group._replace(values=new), name)
                position.save(taken := taken.but(records=seen))
            if job.stop.is_set():
                return False
        position.save(taken.but(finished=version))
        return True
    finally:
        path.unlink(missing_ok=True)


def _digest(path: Path, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(min(size - file.tell(), 1 << 20)):
            digest.update(block)
    return digest.hexdigest()
