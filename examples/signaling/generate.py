"""Print one day of made-up signalling events as JSON lines. The same arguments give the same events."""

import argparse
import csv
import json
import random
from collections.abc import Iterator
from datetime import date
from pathlib import Path

KINDS = {"data": 55, "handover": 25, "call": 12, "attach": 8}
FAULTY_CELL = 302


def events(day: date, count: int, seed: int) -> Iterator[dict[str, object]]:
    """Events in order of time. No other day or seed shares an id with them."""
    with Path(__file__).with_name("ref").joinpath("cells.csv").open(encoding="utf-8") as file:
        cells = [int(row["cell_id"]) for row in csv.DictReader(file)]
    draw = random.Random(f"{day} {seed}")
    seconds = sorted(int(draw.triangular(0, 86_399, 19 * 3600)) for _ in range(count))
    kinds = draw.choices(list(KINDS), list(KINDS.values()), k=count)
    for n, (second, kind) in enumerate(zip(seconds, kinds, strict=True)):
        cell = draw.choice(cells)
        ok = draw.random() > (0.3 if cell == FAULTY_CELL else 0.02)
        yield {
            "event_id": f"{day:%Y%m%d}-{seed}-{n}",
            "ts": f"{day}T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}+08:00",
            "subscriber": f"u{draw.randrange(max(count // 10, 1)):05}",
            "cell_id": cell,
            "kind": kind,
            "ok": ok,
            "latency_ms": int(draw.lognormvariate(3.4, 0.5)),
            "bytes": draw.randrange(1_000, 5_000_000) if kind == "data" and ok else 0,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--day", type=date.fromisoformat, default="2026-03-01", help="the events' day")
    parser.add_argument("--events", type=int, default=100, help="how many to print")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other events, with other ids")
    chosen = parser.parse_args()
    for event in events(chosen.day, chosen.events, chosen.seed):
        print(json.dumps(event))


if __name__ == "__main__":
    main()
