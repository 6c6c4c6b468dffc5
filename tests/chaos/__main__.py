"""Faults on real servers, with every answer checked. See docs/guarantees.md."""

import argparse
import json
import logging
import os
import shutil
import signal
import sys
from pathlib import Path
from tempfile import mkdtemp

from tests.chaos.faults import FAULTS
from tests.chaos.plants import BUGS
from tests.chaos.report import lines, summary
from tests.chaos.run import Plan, Run
from tests.chaos.servers import Servers


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    option = parser.add_argument
    option("--seed", type=int, nargs="+", default=[1, 2, 3, 4, 5], help="one run for each")
    option("--faults", type=int, default=40, help="for each seed")
    option("--kinds", nargs="+", choices=FAULTS, default=FAULTS, metavar="KIND", help=", ".join(FAULTS))
    option("--pace", type=float, default=Plan.pace, help="the least seconds from one fault to the next")
    option("--outage", type=float, help="the seconds that each outage lasts, in place of seeded ones")
    option("--rate", type=int, default=Plan.rate, help="records a second")
    option("--plant", choices=BUGS, help="a bug that must make the run fail")
    option("--json", type=Path, help="a file for the results, written after each seed")
    option("--keep", action="store_true", help="keep the logs of a run that passes")
    chosen = parser.parse_args()
    plan = Plan(chosen.faults, tuple(chosen.kinds), chosen.pace, chosen.rate, chosen.outage, chosen.plant)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    # Nine JVMs share the machine, and most are young. The optimising compiler would take half of their time.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    folder, seeds = Path(mkdtemp(prefix="twintide-chaos-")), []
    print(f"Logs are in {folder}, and stay there if the run fails.", flush=True)
    with Servers(folder).running() as servers:
        for seed in dict.fromkeys(chosen.seed):
            seeds.append(Run(servers, folder, seed, plan).result())
            if chosen.json:
                chosen.json.write_text(json.dumps(summary(seeds), indent=1))
    print("", *lines(result := summary(seeds)), sep="\n")
    if result["passed"] and not chosen.keep:
        shutil.rmtree(folder)
    return not result["passed"]


if __name__ == "__main__":
    sys.exit(main())
