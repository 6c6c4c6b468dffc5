"""Answering together the requests that wait together.

Requests that differ only in their filters' values share a lane, which has one read under way at a time. Those that
arrive meanwhile all go into the next read. So a request never waits for company, and its manifest is read after it
arrived.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from twintide.core.errors import TwintideError
from twintide.serving.selection import Selection

Outcomes = list[bytes | TwintideError]
_Waiting = list[tuple[Selection, asyncio.Future[bytes]]]

MOST_TOGETHER = 128
_THREADS = 40


class Lanes:
    def __init__(self, render: Callable[[str, Sequence[Selection]], Outcomes]) -> None:
        self._render = render
        self._threads = ThreadPoolExecutor(_THREADS, "read")
        self._busy: dict[Hashable, _Waiting] = {}

    def read(self, view: str, selection: Selection) -> asyncio.Future[bytes]:
        loop = asyncio.get_running_loop()
        # A lane belongs to one event loop, and so needs no lock.
        lane = (loop, view, tuple(column for column, _ in selection.where), selection[1:])
        if lane not in self._busy:
            self._busy[lane] = []
            loop.call_soon(self._advance, lane, view)
        self._busy[lane].append((selection, future := loop.create_future()))
        return future

    def _advance(self, lane: Hashable, view: str) -> None:
        taken, self._busy[lane] = self._busy[lane][:MOST_TOGETHER], self._busy[lane][MOST_TOGETHER:]
        if not taken:
            del self._busy[lane]
            return
        selections = [selection for selection, _ in taken]
        read = asyncio.get_running_loop().run_in_executor(self._threads, self._render, view, selections)
        read.add_done_callback(partial(self._deliver, lane, view, taken))

    def _deliver(self, lane: Hashable, view: str, taken: _Waiting, read: asyncio.Future[Outcomes]) -> None:
        for number, (_, future) in enumerate(taken):
            outcome = read.exception() or read.result()[number]
            if future.cancelled():
                continue
            if isinstance(outcome, BaseException):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
        self._advance(lane, view)
