"""What the stack needs to know about a service in order to run it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from twintide.infra.home import home

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Daemon:
    """One Java process. It runs in its service's folder, with that folder's `conf` first on its classpath."""

    name: str
    ports: tuple[int, ...]
    arguments: tuple[str, ...]
    """JVM options, the main class and its arguments."""


@dataclass(frozen=True)
class Service:
    name: str
    """Also names its folder."""
    jars: str
    """The name of its pinned jars."""
    url: str
    daemons: tuple[Daemon, ...]
    """Started in this order and stopped in the reverse."""
    configuration: Callable[[Path], Mapping[str, str]]
    """The text of each file in `conf`, given the folder for data."""
    probe: Callable[[], object]
    """Makes a real request, and raises within a few seconds unless it is answered."""
    setup: tuple[str, ...] = ()
    """Java arguments of a step that prepares the data folder, run once in that folder's life."""

    @property
    def folder(self) -> Path:
        return home() / "stack" / self.name

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    def pid_file(self, daemon: Daemon) -> Path:
        return self.folder / f"{daemon.name}.pid"
