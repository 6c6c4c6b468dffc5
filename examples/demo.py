"""Run the signaling example with the real commands, and check each answer against the generated events."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from twintide.core.errors import TwintideError
from twintide.serving import Reader, connect

PATIENCE_SECONDS = 300
Event = dict[str, Any]


def say(text: str) -> None:
    print(f"\n# {text}", flush=True)


def run(command: str) -> None:
    print(f"$ {command}", flush=True)
    if status := subprocess.run(command, shell=True, stderr=subprocess.STDOUT, check=False).returncode:
        sys.exit(f"The command above exited with status {status}.")


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"Wrong {what}.\nFound:    {found}\nExpected: {expected}")


def read(file: str) -> list[Event]:
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def daily(events: list[Event]) -> list[tuple[str, int, int, int]]:
    """The view `daily` in plain Python. The generator writes its times in the project's zone."""
    days = defaultdict(list)
    for event in events:
        days[event["ts"][:10]].append(event)
    return [
        (day, len(rows), len({row["subscriber"] for row in rows}), sum(row["bytes"] for row in rows))
        for day, rows in sorted(days.items())
    ]


def show_daily(reader: Reader, events: list[Event], *, settled: bool) -> None:
    run("twintide query daily")
    answer = reader.view("daily")
    rows = [(str(row["day"]), row["events"], row["subscribers"], row["bytes"]) for row in answer.rows.to_pylist()]
    require("rows in daily", rows, daily(events))
    require("settled flag", answer.settled, settled)


@contextmanager
def streaming() -> Iterator[subprocess.Popen[bytes]]:
    print("$ twintide stream > stream.log 2>&1 &", flush=True)
    with Path("stream.log").open("w") as log:
        stream = subprocess.Popen(["twintide", "stream"], stdout=log, stderr=log)
    try:
        yield stream
        print(f"$ kill {stream.pid}", flush=True)
    finally:
        stream.terminate()
        try:
            stream.wait(PATIENCE_SECONDS)
        finally:
            stream.kill()
    require("exit status of the stream", stream.returncode, 0)


def wait_for(count: int, reader: Reader, stream: subprocess.Popen[bytes]) -> None:
    start = time.monotonic()
    while stream.poll() is None and time.monotonic() - start < PATIENCE_SECONDS:
        with suppress(TwintideError):  # The store is empty until the stream has applied the project.
            if reader.query("SELECT coalesce(sum(events), 0) FROM daily").rows[0][0].as_py() >= count:
                print(f"(waited {time.monotonic() - start:.1f} s for the stream)", flush=True)
                return
        time.sleep(0.2)
    sys.exit(f"The stream didn't reach {count:,} events. It said:\n{Path('stream.log').read_text()}")


def tell(reader: Reader, stream: subprocess.Popen[bytes], *, kafka: bool) -> None:
    events = read("landing/signals/sample.jsonl")
    wait_for(len(events), reader, stream)

    def deliver(command: str, file: str) -> None:
        run(f"{command} > {file}")
        events.extend(read(file))
        run(f"twintide send signals {file}" if kafka else f"cp {file} landing/signals/")
        wait_for(len(events), reader, stream)
        show_daily(reader, events, settled=False)

    say("1. A fresh answer: a day of events arrives, and the stream adds it to the views.")
    deliver("python generate.py --day 2026-03-02 --events 50000", "today.jsonl")
    run("twintide query worst_cells")

    say("2. A late event: it is a month old, and it shows in the next commit.")
    deliver("python generate.py --day 2026-02-01 --events 1", "late.jsonl")

    say("3. A resent event: the stream counts it twice, and the answer says that it is not settled.")
    deliver("head -n 1 today.jsonl", "resent.jsonl")

    say("4. The batch layer recomputes from the raw records, while the stream runs on. The copy stops counting.")
    run("twintide batch")
    show_daily(reader, list({event["event_id"]: event for event in events}.values()), settled=True)
    run("twintide diff daily")
    changes = [(str(r["day"]), r["events_before"], r["events_after"]) for r in reader.diff("daily").rows.to_pylist()]
    require("correction", changes, [("2026-03-02", 50_001, 50_000)])

    say("The stream finishes its commit and stops.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="each run makes a new project in this folder")
    parser.add_argument("--profile", choices=["local", "stack"], default="local")
    chosen = parser.parse_args()
    start = time.monotonic()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["TWINTIDE_PROFILE"] = chosen.profile

    # A new name gives a new table and a new topic, so that no run sees another's events.
    chosen.folder.mkdir(parents=True, exist_ok=True)
    project = os.path.relpath(tempfile.mkdtemp(prefix="demo_", dir=chosen.folder))
    say("A project for a mobile network's signalling, with 100 events already landed.")
    run(f"twintide init --example signaling {shlex.quote(project)}")
    print(f"$ cd {shlex.quote(project)}", flush=True)
    os.chdir(project)
    run("cat views/daily.sql")
    if kafka := chosen.profile == "stack":
        print("$ export TWINTIDE_PROFILE=stack", flush=True)
    say("Spark takes some seconds to start.")
    with streaming() as stream:
        tell(connect(), stream, kafka=kafka)
    say(f"The figures match the generated events. That took {time.monotonic() - start:.0f} s; see {project}.")


if __name__ == "__main__":
    main()
