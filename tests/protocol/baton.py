"""Threads that run one at a time, in an order that a seed decides."""

import threading
from dataclasses import dataclass, field

MOST_STEPS = 30_000


class Stopped(BaseException):
    """Unwinds the other threads once one has failed."""


@dataclass
class _Runner:
    wake: int
    turn: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))


class Baton:
    """Time is counted in ticks, and the thread that is due first runs until it sleeps."""

    def __init__(self):
        self.now = 0
        self._steps = 0
        self._runners = []
        self._current = None
        self._failure = None

    def run(self, actions):
        """Return when all have returned, or raise the first failure."""
        self._runners = [_Runner(self.now) for _ in actions]
        pairs = zip(self._runners, actions, strict=True)
        threads = [threading.Thread(target=self._main, args=pair, daemon=True) for pair in pairs]
        for thread in threads:
            thread.start()
        self._pass()
        for thread in threads:
            thread.join()
        if self._failure:
            raise self._failure

    def sleep(self, ticks):
        self._steps += 1
        assert self._steps < MOST_STEPS, "no progress"
        runner = self._current
        runner.wake = self.now + ticks
        self._pass()
        self._wait(runner)

    def _main(self, runner, action):
        try:
            self._wait(runner)
            action()
        except BaseException as error:
            self._failure = self._failure or error
        self._runners.remove(runner)
        self._pass()

    def _wait(self, runner):
        runner.turn.acquire()
        if self._failure:
            raise Stopped

    def _pass(self):
        if self._runners:
            self._current = min(self._runners, key=lambda runner: runner.wake)
            self.now = self._current.wake
            self._current.turn.release()
