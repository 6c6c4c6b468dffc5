"""Batch runs: over everything, and over one dirty day."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import events
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.own import Twintide
from benchmarks.peers.spark import HandWritten
from benchmarks.topics import Producer, new_topic
from benchmarks.workload import Workload


def whole(bench: Bench) -> Iterator[Figure]:
    workload = events.signal(bench.size.events)
    yield from _beside_spark(bench, "Batch run, archive to HBase", workload)
    with TemporaryDirectory() as folder:
        (copies := Path(folder, "copies.txt")).write_bytes(b"\n".join(islice(workload.lines(), 0, None, 1000)))
        yield from _beside_spark(bench, "Batch run, one event in 1,000 resent", workload, copies)


def second_workload(bench: Bench) -> Iterator[Figure]:
    return _beside_spark(bench, "Batch run, the wide workload", events.wide(bench.size.events // 4))


def _beside_spark(bench: Bench, what: str, workload: Workload, *copies: Path) -> Iterator[Figure]:
    sent = replace(workload, files=(*workload.files, *copies))

    def ours() -> float:
        seconds = bench.own.time(own.recompute)
        own.check(workload)
        return seconds

    def theirs() -> float:
        seconds = bench.peer.time(peer.recompute)
        peer.check(workload, "batch")
        return seconds

    with Twintide(sent, bench.topic(sent)) as own, HandWritten(sent, None) as peer:
        bench.own.call(own.consume)
        bench.peer.call(peer.archive)
        own_times, peer_times = bench.size.repeat("Twintide", ours), bench.size.repeat("Spark SQL", theirs)
    yield Figure(what, "s", own_times, "Spark SQL", peer_times, None if copies else 3)


def one_day(bench: Bench) -> Iterator[Figure]:
    few, many = _one_among(bench, 3), _one_among(bench, 30)
    yield Figure("Batch run for one dirty day among 30", "s", many, "among 3", few, 1 / 1.3)


def _one_among(bench: Bench, days: int) -> list[float]:
    """The days arrive one after another, and are settled. Before each run, a late event dirties the second."""
    size = replace(bench.size, runs=2 * bench.size.runs - 1, warm_up_seconds=bench.size.warm_up_seconds / 5)
    daily, numbers = bench.size.events // 10, count(1)
    workload = events.signal(daily * days, hours=24 * days)

    def run() -> float:
        number = next(numbers)
        event = {"event_id": -number, "ts": f"2026-03-03T12:00:00.{number:03}+08:00", "msisdn": "late"}
        line = json.dumps(json.loads(next(workload.lines())) | event).encode()
        Producer(topic).send_all([line])
        with late.open("ab") as file:
            file.write(line + b"\n")
        bench.own.call(own.consume)
        return bench.own.time(partial(own.recompute, days=None))

    with new_topic() as topic, Twintide(workload, topic) as own, TemporaryDirectory() as folder:
        late, lines = Path(folder, "late.txt"), workload.lines()
        for _ in range(days):
            Producer(topic).send_all(islice(lines, daily))
            bench.own.call(own.consume)
        bench.own.call(own.recompute)
        times = size.repeat(f"{days} days", run)
        own.check(replace(workload, files=(*workload.files, late)))
    return times
