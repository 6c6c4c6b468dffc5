"""Every measure beside its peers, with answers checked: `python -m benchmarks.run`, with Kafka and HBase up."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Annotated

import typer

from benchmarks import collectors, formats, growth, live, reads, recomputation, startup, throughput
from benchmarks.bench import Bench, open_bench
from benchmarks.figures import FULL, QUICK, Figure, say
from twintide.cli.output import Format, FormatOption, show

MEASURES: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "stream": throughput.from_kafka,
    "files": throughput.from_files,
    "freshness": live.freshness,
    "sustained": live.sustained,
    "batch": recomputation.whole,
    "one-day": recomputation.one_day,
    "reads": reads.reads,
    "startup": startup.startup,
    "growth": growth.growth,
    "logs": formats.logs,
    "formats": formats.files,
    "collectors": collectors.collectors,
    "wide": lambda bench: chain(throughput.second_workload(bench), recomputation.second_workload(bench)),
}
_OF_SCALE = ("one-day", "growth", "logs", "formats", "collectors", "wide")
"""These say nothing at a small size, so a quick run has them only by name."""


def main(
    measures: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(MEASURES)}; by default all.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small and cold, so no target is judged.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """A wrong answer stops it, and a missed target is marked."""
    if unknown := set(measures or ()) - MEASURES.keys():
        raise typer.BadParameter(f"There is no measure {min(unknown)}.")
    figures = []
    with open_bench(QUICK if quick else FULL) as bench:
        for name in measures or [name for name in MEASURES if not (quick and name in _OF_SCALE)]:
            say(f"Measuring {name}.")
            for figure in MEASURES[name](bench):
                figures.append(figure.unjudged() if quick else figure)
                say(" | ".join(figures[-1].row().values()))
    rows = [figure.row() for figure in figures]
    show(format, rows, rows)


if __name__ == "__main__":
    typer.run(main)
