"""Processes that query without pause, and write down each answer and each error."""

import multiprocessing
import os
import pickle
import signal
import time
from contextlib import suppress
from itertools import cycle
from typing import NamedTuple

from tests.chaos.workload import QUERIES
from twintide.core.errors import Outage
from twintide.serving import connect


class Answer(NamedTuple):
    began: float
    ended: float
    query: str
    commit: int
    rows: list[tuple]
    settled: bool
    gaps: list[str]


class Failure(NamedTuple):
    began: float
    ended: float
    message: str
    clear: bool


def ask(reader, query):
    began = time.time()
    try:
        answer = reader.query(QUERIES[query])
    except Exception as error:
        clear = isinstance(error, Outage) and "HBase" in str(error)
        return Failure(began, time.time(), f"{type(error).__name__}: {error}", clear)
    rows = list(zip(*(column.to_pylist() for column in answer.rows.columns), strict=True))
    gaps = [gap.detail for gap in answer.gaps]
    return Answer(began, time.time(), query, answer.position.commit, rows, answer.settled, gaps)


class Readers:
    def __init__(self, root, profile, count=2):
        context = multiprocessing.get_context("spawn")
        self._done = context.RawValue("b")
        self._newest = [context.RawValue("q") for _ in range(count)]
        self._files = [root / f"reader-{number}.pickle" for number in range(count)]
        self._processes = [
            context.Process(target=_read, args=(root, profile, file, newest, self._done), daemon=True)
            for file, newest in zip(self._files, self._newest, strict=True)
        ]
        for process in self._processes:
            process.start()

    @property
    def newest(self):
        """The newest record's serial that every reader has seen."""
        return min(each.value for each in self._newest)

    def close(self):
        self._done.value = True
        for process in self._processes:
            process.join(60)
            process.kill()

    def results(self):
        return [list(_load(file)) for file in self._files]


def _read(root, profile, file, newest, done):
    """Each reader's last round starts after the end, so it has the final answers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Readers take whatever time the system under test leaves.
    os.nice(10)
    reader, parent, left = connect(root, profile), os.getppid(), len(QUERIES)
    last = {}
    with file.open("wb") as output:
        for query in cycle(QUERIES):
            if (left := left - done.value) < 0 or os.getppid() != parent:
                return
            if isinstance(result := ask(reader, query), Failure):
                time.sleep(0.05)
            elif result.rows == last.get(query):
                # A run has millions of answers, and most repeat the rows of the one before.
                result = result._replace(rows=None)
            else:
                last[query] = result.rows
                if query == "total":
                    newest.value = result.rows[0][2] or 0
            pickle.dump(result, output)


def _load(file):
    last = {}
    with file.open("rb") as results, suppress(EOFError):
        while True:
            if isinstance(result := pickle.load(results), Answer):
                last[result.query] = last[result.query] if result.rows is None else result.rows
                result = result._replace(rows=last[result.query])
            yield result
