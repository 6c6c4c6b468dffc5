"""Files that are whole, and outlast a loss of power."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from twintide.core.errors import TwintideError


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which then takes the place of `path`."""
    make_folder(path.parent)
    hidden = path.with_name(f".{path.name}")
    try:
        yield hidden
        sync(hidden)
        hidden.replace(path)
    finally:
        hidden.unlink(missing_ok=True)
    sync(path.parent)


class Position[T]:
    """How far a collector has got."""

    def __init__(self, path: Path, adapter: TypeAdapter[T]) -> None:
        self.path, self._adapter = path, adapter

    def load(self) -> T | None:
        try:
            return self._adapter.validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise TwintideError(
                f"{self.path} is damaged. Restore it, or delete it to collect from the start."
            ) from None

    def save(self, value: T) -> None:
        with replacing(self.path) as hidden:
            hidden.write_bytes(self._adapter.dump_json(value))
