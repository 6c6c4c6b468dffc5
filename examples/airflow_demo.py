"""Start Airflow on this machine with the signaling example, and keep it running until Ctrl-C."""

import argparse
import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from examples.demo import run, say
from twintide.core.errors import TwintideError
from twintide.infra.local_airflow import USER, LocalAirflow
from twintide.infra.services.yarn import YARN

DAGS = Path(__file__).resolve().parents[1] / "dags"
DAYS = ("2026-03-02", "2026-03-03", "2026-03-04")


def make_project() -> None:
    say("A project with three days of events, each of which landed twice. The stream counts both copies.")
    run("twintide init --example signaling . 2> /dev/null")
    for day in DAYS:
        file = f"landing/signals/{day}"
        run(f"python generate.py --day {day} --events 5000 | tee {file}.jsonl > {file}-resent.jsonl")
    run("twintide stream --once")
    run("twintide query daily")


def serve(project: Path) -> None:
    airflow = LocalAirflow(project / ".twintide/airflow", DAGS, {"TWINTIDE_PROJECT": str(project)})
    twintide = Path(sys.executable).with_name("twintide")
    say("Starting Airflow.")
    with airflow.running():
        print(
            f"\nAirflow:  {airflow.url}\nUsername: {USER}\nPassword: {airflow.password}\nYARN:     {YARN.url}\n\n"
            f"Open the DAG {project.name}_backfill, press Trigger, and recompute {DAYS[0]} to {DAYS[-1]}.\n"
            f"Each day then drops to 5,000 events:\n  {twintide} --project {project} --profile stack query daily\n\n"
            f"Airflow's command line:\n  AIRFLOW_HOME={airflow.folder} {twintide.with_name('airflow')} dags list\n\n"
            f"Ctrl-C stops Airflow. The servers stay up until `{twintide} stack down`.",
            flush=True,
        )
        with suppress(KeyboardInterrupt):
            while True:
                airflow.require_running()
                time.sleep(1)
        say("Stopping Airflow and its tasks.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="each run makes a new project in this folder")
    folder = parser.parse_args().folder
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["TWINTIDE_PROFILE"] = "stack"
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(tempfile.mkdtemp(prefix="signaling_", dir=folder))
    try:
        make_project()
        serve(Path.cwd())
    except KeyboardInterrupt:
        sys.exit(130)
    except TwintideError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
