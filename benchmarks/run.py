"""Stream throughput from Kafka to HBase, beside the peers: `python -m benchmarks.run`, with the stack up."""

from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from statistics import median
from typing import Annotated
from uuid import uuid4

import pyarrow as pa
import typer

from benchmarks.workload import drop_topic, generate, load_topic, oracle
from twintide.cli.output import Format, show
from twintide.infra.home import home

ENGINES = {"twintide": "benchmarks.own", "hand-written": "benchmarks.handwritten"}
WARM_UP_SECONDS = 45
"""The JVM goes on compiling for about this long, however many runs that takes."""


def _measure(name: str, topic: str, expected: Mapping[str, pa.Table], runs: int) -> list[float]:
    with import_module(ENGINES[name]).engine() as consume:

        def run(kind: str) -> float:
            seconds: float = consume(topic, expected)
            typer.echo(f"{name}, {kind}: {seconds:.1f} s, answers checked", err=True)
            return seconds

        warmed = 0.0
        while warmed < WARM_UP_SECONDS:
            warmed += run("warm-up")
        return [run("timed") for _ in range(runs)]


def main(
    events: int = 4_000_000,
    subscribers: int = 200_000,
    runs: int = 3,
    engine: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(ENGINES)}; by default all.")] = None,
) -> None:
    typer.echo(f"Loading {events:,} events into Kafka.", err=True)
    files, topic = generate(home() / "benchmarks", events, subscribers), f"bench-{uuid4().hex[:8]}"
    expected, rates = oracle(files), {}
    load_topic(files, topic)
    try:
        for name in engine or ENGINES:
            # Each engine has a process, and so a JVM, of its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as child:
                seconds = child.submit(_measure, name, topic, expected, runs).result()
            rates[name] = [round(events / each) for each in seconds]
    finally:
        drop_topic(topic)
    first = median(next(iter(rates.values())))
    rows = [
        {"engine": name, "events/s": round(median(each)), "least": min(each), "most": max(each)}
        | {f"{next(iter(rates))} is": f"{first / median(each):.1f}x"}
        for name, each in rates.items()
    ]
    show(Format.table, rows, rows)


if __name__ == "__main__":
    typer.run(main)
