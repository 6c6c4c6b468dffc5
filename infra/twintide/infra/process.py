"""Detached processes, each known by a pid file.

A process inherits a lock on its pid file, which the kernel releases however the process ends. So a locked
file names a live process of ours, and a pid that another program has since been given is never signalled.
"""

import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def start(command: Sequence[str], pid_file: Path, log: Path) -> None:
    """Run `command` in the pid file's folder, in a session of its own so that it outlives the terminal."""
    with pid_file.open("w") as lock, log.open("ab") as output:
        fcntl.flock(lock, fcntl.LOCK_EX)
        child = subprocess.Popen(
            command,
            cwd=pid_file.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
        lock.write(str(child.pid))


def live_pid(pid_file: Path) -> int | None:
    with suppress(FileNotFoundError), pid_file.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            # The file is empty for a moment while its process is being started.
            return int(text) if (text := lock.read()) else None
    return None


def stop(pid_file: Path, grace_seconds: float = 60) -> None:
    """Ask the process to end, and kill it if it hasn't within the grace period."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        if pid := live_pid(pid_file):
            with suppress(ProcessLookupError):
                os.kill(pid, request)
        deadline = time.monotonic() + grace_seconds
        while live_pid(pid_file) and time.monotonic() < deadline:
            time.sleep(0.05)
