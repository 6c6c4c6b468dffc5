"""Ten times the events and keys: the time of the stream and of a batch run, and the memory of their processes."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import psutil

from benchmarks import events, own
from benchmarks.bench import Bench
from benchmarks.engines import Engine
from benchmarks.figures import Figure, say
from benchmarks.workload import Workload

_GIB = 1024


def growth(bench: Bench) -> Iterator[Figure]:
    """The driver's memory counts as flat if its peak grows by less than a quarter."""
    size = bench.size
    usual, tenfold = events.signal(size.events), events.signal(10 * size.events, 2_000_000)

    def run(workload: Workload) -> tuple[float, float]:
        with own.Twintide(workload, bench.topic(workload)) as deployment:
            seconds = []
            for job in (deployment.consume, deployment.recompute):
                seconds.append(engine.time(job))
                deployment.check(workload)
        say(f"{len(workload.files)} files: stream {seconds[0]:.1f} s, batch run {seconds[1]:.1f} s")
        return seconds[0], seconds[1]

    # A peak is for a process's whole life, so this needs a new one.
    with closing(Engine(own.session)) as engine:
        for _ in range(size.runs):
            run(usual)
        small = [run(usual) for _ in range(size.runs)]
        driver_before, _ = engine.call(_peaks)
        large = [run(tenfold) for _ in range(size.runs)]
        driver, worker = engine.call(_peaks)
    for n, job in enumerate(["stream", "batch run"]):
        times = [[each[n] for each in runs] for runs in (large, small)]
        yield Figure(f"Ten times the events and keys, {job}", "s", times[0], "the usual", times[1], 1 / 12)
    yield Figure("Ten times, the driver's Python at its peak", "MiB", [driver], "the usual", [driver_before], 1 / 1.25)
    yield Figure("Ten times, the largest Python worker", "MiB", [worker], "the limit", [_GIB], 1)


def _peaks(_session: Any) -> tuple[float, float]:
    driver = psutil.Process()
    workers = [each for each in driver.children(recursive=True) if each.name().startswith("python")]
    return _peak(driver), max(map(_peak, workers))


def _peak(process: psutil.Process) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024
