"""The main job, from a package that pip has installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

pytestmark = [pytest.mark.install, pytest.mark.timeout(1800)]

ROOT = Path(__file__).parents[2]
PIP = "../venv/bin/pip"
TWINTIDE = "../venv/bin/twintide"


def run(folder: Path, *command: str | Path) -> str:
    hidden = ("PYTHONPATH", "VIRTUAL_ENV", "TWINTIDE_PROFILE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path: Path) -> Iterator[Path]:
    """An empty folder beside a new environment, which is too large to leave behind."""
    run(tmp_path, sys.executable, "-m", "venv", "venv")
    (tmp_path / "network").mkdir()
    yield tmp_path / "network"
    shutil.rmtree(tmp_path / "venv")


def wheel(folder: Path) -> str:
    run(folder, PIP, "wheel", "--no-deps", "--wheel-dir", folder.parent, ROOT)
    (built,) = folder.parent.glob("twintide-*.whl")
    return str(built)


def git_url(_: Path) -> str:
    """pip clones it, so it has only what is committed."""
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_main_job(folder: Path, package: Callable[[Path], str]) -> None:
    run(folder, PIP, "install", "--no-compile", "--constraint", ROOT / "requirements.lock", package(folder))
    run(folder, TWINTIDE, "init", "--example", "signaling")
    run(folder, TWINTIDE, "stack", "status")
    # The pinned jars are data files, which only the Kafka and HBase paths would miss.
    run(folder, "../venv/bin/python", "-c", "from twintide.infra.pin import read_pins; assert read_pins('kafka')")

    lines = (folder / "landing/signals/sample.jsonl").read_text().splitlines()
    (folder / "landing/signals/more.jsonl").write_text(f"{lines[0]}\nnot JSON\n")
    events = [json.loads(line) for line in lines]

    def require(counted: list[dict], *, settled: bool) -> None:
        answer = json.loads(run(folder, TWINTIDE, "query", "daily", "--format", "json"))
        row = {
            "day": "2026-03-01",
            "events": len(counted),
            "subscribers": len({event["subscriber"] for event in counted}),
            "bytes": sum(event["bytes"] for event in counted),
        }
        assert (answer["rows"], answer["settled"], answer["gaps"]) == ([row], settled, [])

    run(folder, TWINTIDE, "stream", "--once")
    require([*events, events[0]], settled=False)
    run(folder, TWINTIDE, "batch")
    require(events, settled=True)
    counts = json.loads(run(folder, TWINTIDE, "status", "--format", "json"))["sources"]["signals"]
    assert [counts[key] for key in ("read", "accepted", "duplicate", "rejected")] == [102, 100, 1, 1]
