"""Streams under a steady load: the time from an event's send until a reader sees it.

Twenty times a second, a probe goes out among the events. It has keys of its own in all four views, and a reader
asks for one of them after another without pause. Each probe gives a delay for each view.
"""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np
from numpy.typing import NDArray

from benchmarks import events
from benchmarks.bench import Bench
from benchmarks.engines import Deployment, Engine
from benchmarks.figures import Figure, say
from benchmarks.own import Twintide
from benchmarks.peers.spark import HandWritten
from benchmarks.topics import Producer, new_topic
from benchmarks.workload import Workload
from twintide.core.errors import TwintideError

RATES = (5_000, 20_000)
BURST = 100_000
SUSTAINED_RATE = 52_000
_TICKS_A_PROBE = 5
_POLL_SECONDS = 0.015
_PATIENCE_SECONDS = 600
_FIRST = datetime.fromisoformat("2026-03-01T23:00:00+08:00")
_PROBE = {"msisdn": "probe", "kind": "data", "province": "probe", "cell_id": -1, "bytes": 1, "latency_ms": 1, "ip": "-"}
_KEYS = {
    "by_minute": {"province": "probe", "kind": "data", "minute": "2026-03-01 23:00:00"},
    "by_cell": {"cell_id": -1, "hour": "2026-03-01 23:00:00"},
    "subscribers": {"msisdn": "probe"},
    "by_day": {"province": "probe", "day": "2026-03-01"},
}


class Live:
    """A running stream, its producer, and the reader of its probes."""

    def __init__(self, deployment: Deployment, topic: str, workload: Workload) -> None:
        self._deployment, self._producer, self._lines = deployment, Producer(topic), workload.lines()
        self.probes: list[bytes] = []
        self._sent: list[float] = []
        self._seen: dict[str, list[float]] = {view: [] for view in _KEYS}

    def load(self, rate: int, seconds: float) -> NDArray[np.float64]:
        """Keep up a rate, and give each probe's delays in ms. A producer that falls behind adds to them."""
        with self._watching() as delays:
            for tick, due in enumerate(self._producer.ticks(self._lines, rate, seconds)):
                if not tick % _TICKS_A_PROBE:
                    self._probe(due)
        return delays()

    def burst(self, count: int) -> float:
        """The ms from the first send until the last event is readable."""
        with self._watching() as delays:
            started = time.perf_counter()
            self._producer.send_all(islice(self._lines, count))
            self._probe(started)
        return float(delays().max())

    def _probe(self, due: float) -> None:
        number = len(self.probes)
        stamp = (_FIRST + timedelta(milliseconds=number)).isoformat(timespec="milliseconds")
        self.probes.append(json.dumps({"event_id": -1 - number, "ts": stamp, **_PROBE}).encode())
        self._sent.append(due)
        self._producer.send_in_order(self.probes[-1])

    @contextmanager
    def _watching(self) -> Iterator[Callable[[], NDArray[np.float64]]]:
        first, sent_all = len(self._sent), Event()
        with ThreadPoolExecutor(1) as thread:
            watch = thread.submit(self._watch, sent_all)
            try:
                yield lambda: 1000 * (np.array(list(self._seen.values())) - self._sent).T[first:]
            finally:
                sent_all.set()
            watch.result()

    def _watch(self, sent_all: Event) -> None:
        moved = time.perf_counter()
        for view, seen in cycle(self._seen.items()):
            if sent_all.is_set() and all(len(each) == len(self._sent) for each in self._seen.values()):
                return
            row = self._deployment.row(view, _KEYS[view]) or {"events": 0}
            if (count := row["events"] if "events" in row else _number(row["last_seen"]) + 1) > len(seen):
                moved = time.perf_counter()
                seen += [moved] * (count - len(seen))
            elif time.perf_counter() - moved > _PATIENCE_SECONDS:
                raise TwintideError("The stream has stopped showing new events.")
            time.sleep(_POLL_SECONDS)


def _number(stamp: object) -> int:
    return (datetime.fromisoformat(str(stamp)) - _FIRST) // timedelta(milliseconds=1)


@contextmanager
def running(engine: Engine, deploy: Callable[..., Deployment], workload: Workload) -> Iterator[Live]:
    """The block must send all the workload's events; the answers are checked after it."""
    with new_topic() as topic, deploy(workload, topic) as deployment, TemporaryDirectory() as folder:
        live, probes = Live(deployment, topic, workload), Path(folder, "probes.txt")
        with engine.following(deployment):
            live.burst(0)
            yield live
            live.burst(0)
        probes.write_bytes(b"\n".join(live.probes))
        deployment.check(replace(workload, files=(*workload.files, probes)))


def freshness(bench: Bench) -> Iterator[Figure]:
    size = bench.size
    seconds = size.window_seconds * size.runs
    warm_up = size.first_window
    workload = events.signal(round(RATES[0] * warm_up + sum(RATES) * seconds) + BURST * size.runs)

    def measure(engine: Engine, deploy: Callable[..., Deployment]) -> list[list[float]]:
        with running(engine, deploy, workload) as live:
            live.load(RATES[0], warm_up)
            delays = [np.array_split(live.load(rate, seconds), size.runs) for rate in RATES]
            bursts = [live.burst(BURST) for _ in range(size.runs)]
        say(f"{deploy.__name__}, median delays: {[round(np.median(np.concatenate(each))) for each in delays]} ms")
        return [*([np.percentile(window, 99) for window in windows] for windows in delays), bursts]

    own, theirs = measure(bench.own, Twintide), measure(bench.peer, HandWritten)
    for n, rate in enumerate(RATES):
        yield Figure(f"Freshness at {rate:,} events/s, p99", "ms", own[n], "hand-written", theirs[n], 2)
    yield Figure(f"{BURST:,} events, first send to readable", "ms", own[-1], "hand-written", theirs[-1])


def sustained(bench: Bench) -> Iterator[Figure]:
    """Lag counts as growing if the last fifth's median is half as much again as the first fifth's."""
    warm_up, seconds = bench.size.window_seconds, bench.size.window_seconds * (bench.size.runs + 1) * 5
    workload = events.signal(round(SUSTAINED_RATE * (warm_up + seconds)))
    with running(bench.own, Twintide, workload) as live:
        live.load(SUSTAINED_RATE, warm_up)
        fifths = np.array_split(live.load(SUSTAINED_RATE, seconds), 5)
    what = f"{SUSTAINED_RATE:,} events/s for {seconds:g} s"
    first, *_, last = ([float(np.median(fifth))] for fifth in fifths)
    yield Figure(f"{what}, median delay in the last fifth", "ms", last, "the first fifth", first, 1 / 1.5)
    yield Figure(f"{what}, p99 of each fifth", "ms", [float(np.percentile(fifth, 99)) for fifth in fifths])
