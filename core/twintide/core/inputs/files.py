"""Where a source's files lie."""

import errno
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from twintide.core.errors import TwintideError
from twintide.core.project.folder import matching_files

DIGESTED = 4096
"""So many bytes at either end of what was read recognise a file."""


class Unreadable(TwintideError):
    """A file can't be read on from where it was left."""


class Damaged(Unreadable):
    """A file that is read only whole isn't whole, or is refused. Only a change to it can help."""


def is_of_machine(error: Exception) -> bool:
    """Codecs report bad data as an OSError without a number, and a damaged offset makes a seek invalid."""
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


class Stat(NamedTuple):
    size: int
    modified_ns: int
    identity: int = 0


class Files(Protocol):
    def stats(self, patterns: Sequence[str]) -> dict[str, Stat]:
        """The files that globs match, in order of name."""

    def open(self, name: str) -> BinaryIO:
        """Raises FileNotFoundError for a file that isn't there to be read just now."""


def is_url(name: str) -> bool:
    return "://" in name


@dataclass(frozen=True)
class ProjectFiles:
    """Paths start at the project's folder. URLs go to `hadoop`."""

    root: Path
    hadoop: Files | None = None

    def stats(self, patterns: Sequence[str]) -> dict[str, Stat]:
        urls = list(filter(is_url, patterns)) if self.hadoop else []
        found = self.hadoop.stats(urls) if self.hadoop and urls else {}
        for name in matching_files(self.root, (pattern for pattern in patterns if pattern not in urls)):
            with suppress(FileNotFoundError):
                stat = (self.root / name).stat()
                found[name] = Stat(stat.st_size, stat.st_mtime_ns, stat.st_ino)
        return found

    def open(self, name: str) -> BinaryIO:
        return self.hadoop.open(name) if self.hadoop and is_url(name) else (self.root / name).open("rb")
