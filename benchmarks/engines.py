"""An engine's process, which keeps its JVM warm from run to run, and what every deployment can do in it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from threading import Event
from typing import Any, Protocol, Self

from benchmarks.workload import Workload


class Deployment(Protocol):
    """A workload's views in one engine, with a store of their own that lasts as long as the `with` block."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *error: object) -> None: ...

    def consume(self, session: Any) -> None:
        """Stream all the input that is there."""

    def follow(self, session: Any, stop: Event) -> None: ...

    def recompute(self, session: Any) -> None:
        """From the raw archive."""

    def row(self, view: str, key: dict[str, Any]) -> dict[str, Any] | None: ...

    def check(self, workload: Workload) -> None: ...


class Engine:
    """Its process starts at the first call. Answers are checked outside it, so its memory is the job's alone."""

    def __init__(self, session: Callable[[], AbstractContextManager[Any]]) -> None:
        self._process = ProcessPoolExecutor(1, get_context("spawn"), _open, (session,))

    def call(self, work: Callable[[Any], Any]) -> Any:
        return self._process.submit(_call, work).result()

    def time(self, work: Callable[[Any], object]) -> float:
        return float(self.call(partial(_timed, work)))

    @contextmanager
    def following(self, deployment: Deployment) -> Iterator[None]:
        with get_context("spawn").Manager() as shared:
            stop = shared.Event()
            stream = self._process.submit(_call, partial(deployment.follow, stop=stop))
            try:
                yield
            finally:
                stop.set()
                stream.result()

    def close(self) -> None:
        self._process.shutdown()


_sessions: list[Any] = []
_open_sessions = ExitStack()


def _open(session: Callable[[], AbstractContextManager[Any]]) -> None:
    _sessions.append(_open_sessions.enter_context(session()))


def _call(work: Callable[[Any], Any]) -> Any:
    return work(_sessions[0])


def _timed(work: Callable[[Any], object], session: Any) -> float:
    started = time.perf_counter()
    work(session)
    return time.perf_counter() - started
