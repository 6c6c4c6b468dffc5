"""`twintide submit` on a local master: plain spark-submit, with nothing packaged."""

import os
import re
import signal
import subprocess

import pytest

from tests.support.jobs import eventually
from tests.support.world import events_source


@pytest.fixture(autouse=True)
def _project(site):
    site.write({"events": events_source({"x": "integer"}, files="*.jsonl")}, {"total": "SELECT sum(x) FROM events"})
    (site.root / "a.jsonl").write_text('{"ts": "2026-03-01", "x": 4}\n')


def test_a_wrong_option_fails_before_anything_starts(site):
    assert "--to" in site.run("submit", "backfill", "--from", "2026-03-01", status=2)[1]
    assert not site.project.state_folder.joinpath("submit").exists()


def test_the_jobs_error_and_status_are_passed_on(site):
    days = "--from", "2026-03-01", "--to", "2026-03-01"
    assert "Did you mean total?" in site.run("submit", "backfill", *days, "--view", "totl", status=2)[1]


def test_a_stream_is_left_committing_and_ends_with_its_jvm(site):
    pid = int(re.search(r"`kill (\d+)`", site.run("submit", "stream")[1])[1])
    try:
        assert site.rows("FROM total") == [(4,)]
    finally:
        os.kill(pid, signal.SIGTERM)

    def has_ended():
        listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
        assert not re.search(rf"^ *{pid} +[^Z ]", listing, re.M)

    eventually(has_ended)
