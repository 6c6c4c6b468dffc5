"""Real servers on this machine's loopback address: bringing them up, taking them down, and their status."""

import fcntl
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from twintide.core.errors import TwintideError, UsageError, suggest
from twintide.infra import process
from twintide.infra.home import home
from twintide.infra.launch import launch
from twintide.infra.service import Service
from twintide.infra.services import SERVICES


@dataclass(frozen=True)
class Status:
    running: bool
    url: str
    pids: dict[str, int]
    log: Path


def select(names: Sequence[str] = ()) -> list[Service]:
    """The services with those names; all of them when there are no names."""
    known = [service.name for service in SERVICES]
    for name in names:
        if name not in known:
            raise UsageError(f"The stack has no service named {name}. {suggest(name, known)}")
    return [service for service in SERVICES if service.name in names or not names]


def up(services: Sequence[Service], timeout_seconds: float = 300) -> None:
    """Start whatever isn't running, side by side, and wait until every service answers."""
    with _exclusively():
        for service in services:
            launch(service)
        deadline = time.monotonic() + timeout_seconds
        while services := [service for service in services if not _answers(service)]:
            if time.monotonic() > deadline:
                late = services[0]
                raise TwintideError(f"{late.name} didn't answer within {timeout_seconds:g} s. See why in {late.log}")
            time.sleep(0.25)


def down(services: Sequence[Service], *, wipe: bool = False) -> None:
    """Stop the processes that `up` started. With `wipe`, delete their data and logs too."""
    with _exclusively():
        for service in reversed(services):
            for daemon in reversed(service.daemons):
                process.stop(service.pid_file(daemon))
            if wipe and service.folder.exists():
                shutil.rmtree(service.folder)


def status(service: Service) -> Status:
    pids = {daemon.name: pid for daemon in service.daemons if (pid := process.live_pid(service.pid_file(daemon)))}
    return Status(len(pids) == len(service.daemons), service.url, pids, service.log)


def _answers(service: Service) -> bool:
    if not status(service).running:
        raise TwintideError(f"{service.name} stopped while it was starting. See why in {service.log}")
    try:
        service.probe()
    except Exception:  # A server that is half up fails in more ways than its client documents.
        return False
    return True


@contextmanager
def _exclusively() -> Iterator[None]:
    """Make concurrent commands take turns, so that no daemon is started twice or wiped while it starts."""
    home().mkdir(parents=True, exist_ok=True)
    with (home() / "stack.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
