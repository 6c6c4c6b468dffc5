"""Signalling processes by id. A process is known by its start time too, so an id that was given anew is left alone."""

import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Stuck(Exception):
    """The system didn't get where it should have, so the run can't go on."""


def until(condition, what, seconds=400):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Stuck(f"Waited {seconds} s in vain for {what}.")
        time.sleep(0.05)
    return result


class Process(NamedTuple):
    pid: int
    started: str

    @classmethod
    def of(cls, pid):
        return cls(pid, _stat(pid).started)

    @property
    def state(self):
        """As `ps` shows it; empty once the process has ended."""
        stat = _stat(self.pid)
        return stat.state.strip("ZX") if stat.started == self.started else ""

    @property
    def command(self):
        with suppress(OSError):
            return Path(f"/proc/{self.pid}/cmdline").read_text()
        return ""

    def children(self, parents=None):
        parents = parents or _parents()
        return [Process.of(pid) for pid, parent in parents.items() if parent == self.pid] if self.state else []

    def family(self, parents=None):
        """Itself, and all that descends from it."""
        parents = parents or _parents()
        return [self, *(each for child in self.children(parents) for each in child.family(parents))]

    def signal(self, number):
        """Whether there was a process to get it."""
        with suppress(ProcessLookupError):
            return bool(self.state) and not os.kill(self.pid, number)
        return False


def kill(processes):
    hit = sum(process.signal(signal.SIGKILL) for process in processes)
    until(lambda: not any(process.state for process in processes), "killed processes to end")
    return hit


@contextmanager
def frozen(processes):
    try:
        yield sum(process.signal(signal.SIGSTOP) for process in processes)
    finally:
        for process in processes:
            process.signal(signal.SIGCONT)


class _Stat(NamedTuple):
    state: str = ""
    parent: int = 0
    started: str = ""


def _stat(pid):
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return _Stat(fields[0], int(fields[1]), fields[19])
    return _Stat()


def _parents():
    return {int(each.name): _stat(each.name).parent for each in Path("/proc").iterdir() if each.name.isdigit()}
