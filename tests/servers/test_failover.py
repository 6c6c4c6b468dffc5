"""A stream on YARN and a batch run, with the archive on an HDFS that loses its active NameNode."""

import json
import re

import pytest
from kafka import TopicPartition

from tests.support.jobs import Site, eventually
from tests.support.twin_hdfs import TwinHDFS
from tests.support.world import events_source
from twintide.core.state.snapshot import read_snapshot
from twintide.infra.service import LOOPBACK
from twintide.infra.services.hdfs import web_json
from twintide.infra.services.yarn import YARN

pytestmark = [pytest.mark.servers, pytest.mark.timeout(1200)]

TOTAL = {"total": "SELECT count(*) AS n, sum(x) AS x FROM events"}
ON_ONE_MACHINE = {
    "spark.driver.memory": "1g",
    "spark.driver.memoryOverhead": "1g",
    "spark.executor.instances": "1",
    "spark.executor.cores": "1",
    "spark.executor.memory": "1g",
    "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": LOOPBACK,
}


@pytest.fixture
def twins(tmp_path_factory):
    with TwinHDFS(tmp_path_factory.mktemp("hdfs")).running() as twins:
        yield twins


@pytest.fixture
def shop(twins, site, admin):
    spark = {"hadoop_conf": str(twins.client_folder(site.root / "hadoop")), "conf": ON_ONE_MACHINE}
    source = events_source({"x": "integer"}, kafka={"topic": site.name}, id=["x"])
    site.write({"events": source}, TOTAL, profiles={"stack": {"archive": f"{twins.url}/data", "spark": spark}})
    admin.create_topics({site.name: {"num_partitions": 1}}, wait_for_metadata=True)
    yield site
    site.run("submit", "stream", "--stop")


def send(site, values):
    (site.root / "sent.jsonl").write_text("".join(json.dumps({"ts": "2026-03-01", "x": x}) + "\n" for x in values))
    site.run("send", "events", "sent.jsonl")


def total(values):
    return [(len(values), sum(values))]


def test_sealing_and_a_batch_run_go_on_after_a_failover(shop: Site, twins, admin):
    archived, committed, later = range(100), range(100, 200), range(50, 300)
    everything, folder = [*archived, *committed, *later], f"/data/{shop.name}/events"
    send(shop, archived)
    shop.run("stream", "--once")
    before = twins.files("first", folder)
    send(shop, committed)
    application = re.search(r"application_\d+_\d+", shop.run("submit", "stream")[1])[0]
    shop.await_rows("FROM total", total([*archived, *committed]))

    twins.kill("first")
    twins.activate("second")
    send(shop, later)
    shop.await_rows("FROM total", total(everything))

    checks = {row["check"]: row for row in shop.json("doctor")["checks"]}
    assert {row["status"] for row in checks.values()} == {"ok", "unused"}
    assert checks["hdfs"]["detail"] == f"The active one of 2 NameNodes answers for {twins.url}."

    def sealed():
        snapshot = read_snapshot(shop.objects)
        assert sum(file.records for file in snapshot.catalog("events").files) == len(everything)

    eventually(sealed, 300)
    assert set() < set(before) < set(twins.files("second", folder))

    # From here on, only the archive has the records.
    admin.delete_records({TopicPartition(shop.name, 0): len(everything)})
    shop.run("batch")
    assert (shop.rows("FROM total"), shop.answer("FROM total").settled) == (total(range(300)), True)
    report = f"{YARN.url}/ws/v1/cluster/apps/{application}"
    attempts = web_json(f"{report}/appattempts")["appAttempts"]["appAttempt"]
    assert (web_json(report)["app"]["state"], len(attempts)) == ("RUNNING", 1)
