"""The `twintide` command, with its chores at short intervals so that they meet the faults. Leases keep their length."""

import os
from contextlib import nullcontext
from unittest.mock import patch

from tests.chaos.plants import planted
from twintide.cli.main import main

INTERVALS = {
    "twintide.streaming.job.SEAL_SECONDS": 8,
    "twintide.streaming.job.RETAIN_SECONDS": 45,
    "twintide.core.protocol.collect.GRACE_MS": 30_000,
}

if __name__ == "__main__":
    for name, value in INTERVALS.items():
        patch(name, value).start()
    with planted(bug, 10) if (bug := os.environ.get("CHAOS_PLANT")) else nullcontext():
        main()
