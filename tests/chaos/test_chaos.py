"""A short seeded run, of faults that are quick to recover from. It starts its own servers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.servers, pytest.mark.timeout(1500)]

KINDS = ["kill-worker", "kill-broker", "freeze-thrift", "cut-swap", "delete-checkpoint"]


def test_every_answer_is_right_through_faults(tmp_path):
    options = ["--seed", 1, "--faults", len(KINDS), "--kinds", *KINDS, "--pace", 0, "--outage", 2]
    command = [sys.executable, "-m", "tests.chaos", *map(str, options), "--json", tmp_path / "run.json"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as run:
        try:
            assert run.wait() == 0
        finally:
            run.terminate()
    result = json.loads((tmp_path / "run.json").read_text())
    assert result["kinds"].keys() == set(KINDS)
    assert all(result["totals"][name] for name in ("answers", "duplicate", "rejected", "segments collected"))
