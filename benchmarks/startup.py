"""Whole processes of `twintide query` and `twintide check`, beside one that only imports three libraries."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from benchmarks import events
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.own import Twintide
from benchmarks.workload import oracle
from twintide.core.errors import TwintideError

_STARTS_A_RUN = 5
_SUBSCRIBER = "13800000007"
_IMPORTS = "import duckdb, pyarrow, sqlglot"


def startup(bench: Bench) -> Iterator[Figure]:
    """The queries read from HBase. Starts of all kinds take turns, so that a slow moment meets them alike."""
    workload = events.signal(bench.size.events)
    right, script = oracle(workload), Path(sys.executable).with_name("twintide")
    (address,) = (row["ip"] for row in right["subscribers"].to_pylist() if row["msisdn"] == _SUBSCRIBER)
    total = sum(row["events"] for row in right["by_cell"].to_pylist() if row["cell_id"] == 7)
    commands: dict[str, tuple[list[str], Callable[[list[str]], bool]]] = {
        "query VIEW": (["query", "subscribers", "--where", f"msisdn={_SUBSCRIBER}"], lambda out: out[-1] == address),
        "query SQL": (
            ["query", "SELECT sum(events) FROM by_cell WHERE cell_id = 7"],
            lambda out: out[-1] == str(total),
        ),
        "check": (["check"], lambda out: set(workload.views) <= set(out)),
    }

    def start(name: str) -> float:
        if name == _IMPORTS:
            return _timed([sys.executable, "-c", _IMPORTS], own.root)[0]
        arguments, is_right = commands[name]
        seconds, output = _timed([str(script), "--profile", "stack", *arguments], own.root)
        if not is_right(output.split()):
            raise TwintideError(f"twintide {name} printed {output}")
        return seconds

    with Twintide(workload, bench.topic(workload)) as own:
        bench.own.call(own.consume)
        names = [_IMPORTS, *commands]
        turns = [[start(name) for name in names] for _ in range(1 + _STARTS_A_RUN * bench.size.runs)][1:]
    runs = [turns[first : first + _STARTS_A_RUN] for first in range(0, len(turns), _STARTS_A_RUN)]
    bare, *times = ([median(turn[n] for turn in run) for run in runs] for n in range(len(names)))
    for name, seconds in zip(commands, times, strict=True):
        yield Figure(f"twintide {name}, whole process", "s", seconds, _IMPORTS, bare, 1 / 2)


def _timed(command: list[str], folder: Path) -> tuple[float, str]:
    # An installed package has its bytecode, and a checkout gets it on the first start.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise TwintideError(done.stderr)
    return time.perf_counter() - started, done.stdout
