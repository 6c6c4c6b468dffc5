"""A real Airflow, whose tasks go through spark-submit to the profile's master: the stack's YARN, or local Spark."""

import json
from contextlib import closing, suppress
from datetime import date
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil
import pytest

from tests.servers.conftest import admin, site  # noqa: F401
from tests.support.jobs import Site, eventually
from twintide.infra.local_airflow import LocalAirflow
from twintide.infra.service import LOOPBACK
from twintide.infra.services.yarn import YARN

pytestmark = [pytest.mark.servers, pytest.mark.timeout(1200)]

DAG_FILE = Path(__file__).parents[2] / "dags/twintide_dags.py"
DOWNSTREAM = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from twintide.batch.airflow.dags import view_asset

with DAG("report", schedule=[view_asset({name!r}, "daily")], is_paused_upon_creation=False):
    EmptyOperator(task_id="send")
"""
VIEWS = {
    "daily": "SELECT ts::date AS day, count(*) AS orders FROM orders GROUP BY ALL",
    "revenue": "SELECT ts::date AS day, sum(amount) AS revenue FROM orders GROUP BY ALL",
}
# Los Angeles moves from -08:00 to -07:00 on the 8th. Midnight in UTC is still the day before there.
ZONE = "America/Los_Angeles"
DAYS = [date(2026, 3, day) for day in range(6, 11)]


class Deployment:
    """A project, and the Airflow that runs it."""

    def __init__(self, site, folder):  # noqa: F811
        self.site = site
        (dags := folder / "dags").mkdir()
        (dags / DAG_FILE.name).write_text(DAG_FILE.read_text() + DOWNSTREAM.format(name=site.name))
        variables = {"TWINTIDE_PROJECT": str(site.root), "TWINTIDE_PROFILE": site.profile}
        self.airflow = LocalAirflow(folder / "home", dags, variables)

    def define(self, uid="bigint", **settings):
        columns = {"id": "varchar", "ts": "timestamp", "uid": uid, "amount": "integer"}
        orders = {"files": "landing/*", "format": "json", "columns": columns, "time": "ts", "id": ["id"]}
        self.site.write({"orders": {**orders, **settings}}, VIEWS, timezone=ZONE)

    def land(self, orders):
        (self.site.root / "landing").mkdir()
        lines = (json.dumps({"id": id, "ts": ts, "uid": uid, "amount": 10}) + "\n" for id, ts, uid in orders)
        (self.site.root / "landing/orders.jsonl").write_text("".join(lines))

    def orders(self):
        return dict(self.site.rows("SELECT day, orders FROM daily ORDER BY day"))

    def trigger(self, job, **conf):
        dag = f"dags/{self.site.name}_{job}"
        self.airflow.request("PATCH", dag, {"is_paused": False})
        run = self.airflow.request("POST", f"{dag}/dagRuns", {"logical_date": None, "conf": conf})
        return f"{dag}/dagRuns/{quote(run['dag_run_id'])}/taskInstances/{job}"

    def outcome(self, task):
        """The state in which a task's first try ends, and its log as the web page gets it."""

        def ended():
            assert self.airflow.request("GET", task)["state"] in ("success", "failed", "up_for_retry")

        eventually(ended, 500)
        log = self.airflow.request("GET", f"{task}/logs/1")["content"]
        return self.airflow.request("GET", task)["state"], log

    def applications(self):
        found = httpx.get(f"{YARN.url}/ws/v1/cluster/apps", trust_env=False).json()["apps"] or {}
        ours = (each for each in found.get("app", []) if self.site.name in each["name"])
        return sorted(ours, key=lambda each: each["startedTime"])

    def processes(self):
        parents = [psutil.Process(process.pid) for process in self.airflow.processes.values()]
        return [each for parent in parents for each in (parent, *parent.children(recursive=True))]


@pytest.fixture
def shop(site, tmp_path_factory):  # noqa: F811
    return Deployment(site, tmp_path_factory.mktemp("airflow"))


def failure(log):
    """The message of the exception that failed a task."""
    return next(line["error_detail"][0]["exc_value"] for line in log if line.get("error_detail"))


def test_a_backfill_after_a_parser_fix_changes_its_three_days_and_no_others(shop):
    shop.define(uid="integer")
    # Each day has one order that parses, and one at each end whose uid is too large for the column.
    times = [("00:00:00", 1 << 40), ("12:00:00", 7), ("23:59:59", 1 << 40)]
    shop.land((f"{day} {time}", f"{day}T{time}", uid) for day in DAYS for time, uid in times)
    shop.site.run("batch")
    assert shop.orders() == dict.fromkeys(DAYS, 1)

    shop.define(uid="bigint")
    airflow, dag = shop.airflow, f"{shop.site.name}_backfill"
    with airflow.running():
        airflow.command("backfill", "create", "--dag-id", dag, "--from-date", "2026-03-07", "--to-date", "2026-03-09")
        runs = airflow.request("GET", f"dags/{dag}/dagRuns")["dag_runs"]
        for run in runs:
            state, log = shop.outcome(f"dags/{dag}/dagRuns/{quote(run['dag_run_id'])}/taskInstances/backfill")
            assert state == "success", log

        assert shop.orders() == dict(zip(DAYS, [1, 3, 3, 3, 1], strict=True))
        applications = shop.applications()
        assert [each["finalStatus"] for each in applications] == ["SUCCEEDED"] * 3
        assert all(one["finishedTime"] <= other["startedTime"] for one, other in pairwise(applications))

        def settled():
            assert airflow.request("GET", "dags/report/dagRuns")["dag_runs"]
            assert not airflow.request("GET", "dags/~/dagRuns?state=running")["dag_runs"]

        eventually(settled)
        for behavior, repeated in {"none": 0, "completed": 3}.items():
            days = {"from_date": "2026-03-07T00:00:00Z", "to_date": "2026-03-09T00:00:00Z"}
            plan = airflow.request("POST", "backfills/dry_run", {"dag_id": dag, "reprocess_behavior": behavior, **days})
            assert plan["total_entries"] == repeated


def test_a_failed_check_fails_the_task_until_someone_publishes_anyway(shop):
    shop.define(checks=[{"expect": "column_values_to_not_be_null", "column": "uid"}])
    # Every order was sent twice, so a day's count halves when the batch layer publishes it.
    uids = {DAYS[0]: [1, 2, 3], DAYS[1]: [1, None, None]}
    shop.land([(f"{day} {n}", f"{day}T12:00:00", uid) for day in uids for n, uid in enumerate(uids[day])] * 2)
    with shop.airflow.running():
        state, log = shop.outcome(shop.trigger("backfill", **{"from": "2026-03-06", "to": "2026-03-07"}))
        assert state == "failed", log
        assert "column_values_to_not_be_null" in failure(log)
        assert "2 of 3 rows" in failure(log)
        assert shop.orders() == {DAYS[0]: 3, DAYS[1]: 6}

        reason = """{{ ds }} isn't "$(echo run)", nor {{HOME}}"""
        task = shop.trigger("backfill", **{"from": "2026-03-07", "views": ["daily"], "publish_anyway": reason})
        state, log = shop.outcome(task)
        assert state == "success", log
        assert shop.orders() == {DAYS[0]: 3, DAYS[1]: 3}
        assert json.dumps(reason) in json.dumps(shop.site.json("status"))
        events = shop.airflow.request("GET", "assets/events")["asset_events"]
        assert [event["name"] for event in events] == [f"{shop.site.name}.daily"]


def test_airflow_listens_on_loopback_and_takes_its_application_along_when_it_stops(shop):
    shop.define()
    with shop.airflow.running():
        shop.trigger("backfill", **{"from": "2026-03-06"})

        def submitted():
            assert [each["state"] for each in shop.applications()] in (["ACCEPTED"], ["RUNNING"])

        eventually(submitted, 500)
        processes, hosts = shop.processes(), set()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                hosts |= {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
        assert {host.removeprefix("::ffff:") for host in hosts} == {LOOPBACK}

    def gone():
        assert [each["finalStatus"] for each in shop.applications()] == ["KILLED"]
        assert not [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]

    eventually(gone, 30)


def test_batch_and_upkeep_run_on_the_profiles_master_and_a_wrong_project_is_not_retried(tmp_path, tmp_path_factory):
    with closing(Site(tmp_path, "local")) as local:
        shop = Deployment(local, tmp_path_factory.mktemp("airflow"))
        shop.define()
        shop.land([("sent twice", "2026-03-06T12:00:00", 1)] * 2)
        with shop.airflow.running():
            for job in ("batch", "upkeep"):
                state, log = shop.outcome(shop.trigger(job))
                assert state == "success", log
                assert any("--master local[*]" in line["event"] for line in log)
            assert shop.orders() == {DAYS[0]: 1}
            events = shop.airflow.request("GET", "assets/events")["asset_events"]
            assert sorted(event["name"] for event in events) == [f"{local.name}.{view}" for view in VIEWS]

            (tmp_path / "views/daily.sql").write_text("SELECT count(missing) AS n FROM orders")
            state, log = shop.outcome(shop.trigger("batch"))
            assert state == "failed", log
            assert "views/daily.sql" in failure(log)
