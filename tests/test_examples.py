"""`twintide init`, and the examples that it copies."""

import json
import runpy
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from twintide.cli.scaffold import examples
from twintide.core.project.folder import open_project


def twintide(folder: Path, *arguments: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "twintide.cli", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def contents(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.fixture(autouse=True)
def default_profile(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("TWINTIDE_PROFILE", raising=False)


@pytest.mark.parametrize("example", examples())
def test_an_example_is_valid_and_its_landed_records_parse(tmp_path: Path, example: str) -> None:
    twintide(tmp_path, "init", "--example", example, "new/north")
    project = open_project(tmp_path / "new/north")
    twintide(project.root, "check")
    assert project.spec.name == "north"
    assert (project.root / ".gitignore").read_text() == ".twintide/\n"
    for name, source in project.spec.sources.items():
        assert source.kafka and source.kafka.topic == f"north.{name}"
        parsed = json.loads(
            twintide(project.root, "parse", name, f"landing/{name}/sample.jsonl", "--format=json").stdout
        )
        assert parsed["rows"] and not parsed["rejects"]
        assert all(None not in row.values() for row in parsed["rows"])


def test_the_printed_commands_show_a_correction(tmp_path: Path) -> None:
    printed = {}
    for line in twintide(tmp_path, "init").stderr.splitlines()[1:]:
        _, command, *arguments = line.split()
        printed[command] = twintide(tmp_path, command, *arguments)
    assert "2026-03-01 DE 2 1 14.50" in " ".join(printed["query"].stdout.split())
    assert "not settled" in printed["query"].stderr
    assert " ".join(printed["diff"].stdout.split()).endswith("changed 2026-03-01 DE 2 1 1 1 14.50 7.25")


@pytest.mark.parametrize(
    ("folder", "name"), [("My shop.v2", "My_shop_v2"), ("2026", "2026"), ("商店", "starter"), ("x" * 70, "x" * 64)]
)
def test_any_folder_gives_a_valid_name(tmp_path: Path, folder: str, name: str) -> None:
    twintide(tmp_path, "init", folder)
    assert open_project(tmp_path / folder).spec.name == name


@pytest.mark.parametrize("taken", ["twintide.yaml", "views/daily_sales.sql", "landing"])
def test_nothing_is_written_if_a_file_is_in_the_way(tmp_path: Path, taken: str) -> None:
    (tmp_path / taken).parent.mkdir(exist_ok=True)
    (tmp_path / taken).write_text("mine")
    before = contents(tmp_path)
    assert twintide(tmp_path, "init", status=2).stderr.startswith(f"{taken} is already there")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("present", ["*.log", "*.log\n", "*.log\n.twintide/\n"])
def test_a_gitignore_keeps_its_lines(tmp_path: Path, present: str) -> None:
    (tmp_path / ".gitignore").write_text(present)
    twintide(tmp_path, "init")
    assert (tmp_path / ".gitignore").read_text() == "*.log\n.twintide/\n"


def test_an_unknown_example_suggests_the_nearest(tmp_path: Path) -> None:
    assert "Did you mean signaling?" in twintide(tmp_path, "init", "--example", "signalling", status=2).stderr
    assert not contents(tmp_path)


def test_the_landed_signals_come_from_the_generator() -> None:
    folder = examples()["signaling"]
    printed = subprocess.check_output([sys.executable, folder / "generate.py"])
    assert printed == (folder / "landing/signals/sample.jsonl").read_bytes()


def test_days_and_seeds_share_no_ids() -> None:
    events = runpy.run_path(str(examples()["signaling"] / "generate.py"))["events"]
    ids = {event["event_id"] for day in (1, 11) for seed in (1, 11) for event in events(date(2026, 3, day), 200, seed)}
    assert len(ids) == 800
