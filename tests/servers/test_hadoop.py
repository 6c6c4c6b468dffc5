"""The stack's HDFS and YARN."""

import httpx
import pytest

from tests.support.jobs import Site
from tests.support.servers import FILES
from tests.support.world import events_source
from twintide.infra.services import hdfs
from twintide.infra.services.yarn import YARN

pytestmark = pytest.mark.servers

BROWSER = {"user-agent": "Mozilla/5.0"}


def test_both_layers_use_an_archive_on_hdfs(site: Site):
    source = events_source({"x": "integer"}, kafka={"topic": site.name}, files="landing/*", id=["x"])
    site.write({"events": source}, {"total": "SELECT sum(x) FROM events"})
    (site.root / "landing").mkdir()
    for name, values in [("landing/a.jsonl", (1, 2)), ("sent.jsonl", (2, 40))]:
        (site.root / name).write_text("".join(f'{{"ts": "2026-03-01", "x": {x}}}\n' for x in values))
    site.run("send", "events", "sent.jsonl")
    site.run("batch")
    assert (site.rows("FROM total"), site.answer("FROM total").settled) == ([(43,)], True)
    summary = hdfs.web_json(f"{FILES}/twintide/{site.name}?op=GETCONTENTSUMMARY")["ContentSummary"]
    assert summary["fileCount"] >= 2
    assert not (site.project.state_folder / "archive").exists()


def test_a_missing_hdfs_is_one_line_with_the_way_out(site: Site, closed_port):
    profiles = {"stack": {"archive": f"hdfs://127.0.0.1:{closed_port}/twintide"}}
    site.write({"events": events_source({}, kafka={"topic": site.name})}, {}, profiles=profiles)
    _, last = site.run("batch", status=1)[1].splitlines()
    assert last.startswith("Can't use HDFS") and last.endswith("`twintide stack up hdfs`.")


def test_a_web_page_can_neither_write_files_nor_start_applications():
    with httpx.Client(headers=BROWSER, timeout=60, trust_env=False) as browser:
        writing = browser.put(f"{FILES}/from-a-page?op=MKDIRS")
        starting = browser.post(f"{YARN.url}/ws/v1/cluster/apps/new-application")
    assert (writing.status_code, starting.status_code) == (400, 403)
