"""What an event costs on the stack's YARN: `python -m benchmarks.sizing`. Run it on an otherwise idle machine."""

import os
import subprocess
import sys
import time
from pathlib import Path

import typer
import yaml

from benchmarks.events import signal
from benchmarks.own import Twintide
from benchmarks.topics import new_topic
from tests.support.servers import FILES, drop_archive
from twintide.cli.output import Format, show
from twintide.infra.services.hdfs import web_json

CHECKS = [
    {"expect": "column_values_to_not_be_null", "column": "msisdn"},
    {"expect": "column_values_to_be_between", "column": "latency_ms", "min_value": 0},
    {"expect": "table_row_count_to_be_between", "min_value": 1},
]


def _busy_seconds() -> float:
    """Of the whole machine, so that Kafka, HBase, HDFS and YARN count too."""
    user, nice, system, _, _, interrupts, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK")


def _submit(root: Path, *job: str) -> tuple[float, float]:
    """A job's elapsed and processor seconds."""
    started, busy = time.perf_counter(), _busy_seconds()
    command = [sys.executable, "-m", "twintide.cli", "--profile", "stack", "submit", *job]
    subprocess.run(command, cwd=root, stdout=sys.stderr, check=True)
    return time.perf_counter() - started, _busy_seconds() - busy


def _add_checks(root: Path) -> None:
    spec = yaml.safe_load((root / "twintide.yaml").read_text())
    spec["sources"]["signals"]["checks"] = CHECKS
    (root / "twintide.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))


def main(events: int = 4_000_000) -> None:
    workload = signal(events)
    with new_topic(workload.lines()) as topic, Twintide(workload, topic, {}) as own:
        root = own.root
        try:
            _submit(root, "upkeep")
            costs = {
                "nothing to do": _submit(root, "upkeep"),
                "stream": _submit(root, "stream", "--once"),
                "batch": _submit(root, "batch"),
            }
            _add_checks(root)
            costs["backfill with checks"] = _submit(root, "backfill", "--from", "1900-01-01", "--to", "2999-12-31")
            own.check(workload)
            snapshot = own.reader.snapshot()
            histories = map(snapshot.history, snapshot.definitions.views)
            pieces = (piece for history in histories for piece in snapshot.batch_pieces(history, history.periods))
            sizes = {
                "input": sum(file.stat().st_size for file in workload.files),
                "archive": web_json(f"{FILES}/twintide/{own.name}?op=GETCONTENTSUMMARY")["ContentSummary"]["length"],
                "settled views": sum(tile.size for piece in pieces for tile in piece.tiles),
            }
        finally:
            drop_archive(own.name)
    idle = costs["nothing to do"][1]
    jobs = [
        {
            "job": job,
            "seconds": round(wall),
            "processor": round(busy),
            "µs/event": round((busy - idle) / events * 1e6, 1),
        }
        for job, (wall, busy) in costs.items()
    ]
    show(Format.table, None, jobs, [{"data": data, "bytes/event": round(n / events, 1)} for data, n in sizes.items()])


if __name__ == "__main__":
    typer.run(main)
