"""`doctor` on an HDFS and a YARN of the tests' own, which they break."""

from types import SimpleNamespace

import pytest

from tests.support.doctor import assert_found, findings, project_with
from tests.support.private import Private, amended, free_port, running
from tests.support.twin_hdfs import TwinHDFS
from twintide.infra.doctor import archive, yarn
from twintide.infra.service import LOOPBACK, Daemon
from twintide.infra.services import hdfs
from twintide.infra.services.formats import site_xml
from twintide.infra.services.yarn import YARN

pytestmark = pytest.mark.servers

MANAGER = ("address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address")
NODE = ("address", "localizer.address", "webapp.address")
QUEUES = {
    "root.queues": "default,closed,teams",
    "root.default.capacity": 50,
    "root.closed.capacity": 25,
    "root.closed.state": "STOPPED",
    "root.teams.capacity": 25,
    "root.teams.queues": "realtime",
    "root.teams.realtime.capacity": 100,
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    with TwinHDFS(tmp_path_factory.mktemp("hdfs")).running() as twins:
        yield twins


@pytest.fixture(scope="module")
def own_yarn(tmp_path_factory):
    """Its ResourceManager is running, and its node isn't."""
    settings = {
        **{f"yarn.resourcemanager.{key}": f"{LOOPBACK}:{free_port()}" for key in MANAGER},
        **{f"yarn.nodemanager.{key}": f"{LOOPBACK}:{free_port()}" for key in NODE},
        "yarn.nodemanager.resource.memory-mb": 6000,
        "yarn.scheduler.maximum-allocation-mb": 5000,
    }
    url, place = f"http://{settings['yarn.resourcemanager.webapp.address']}", tmp_path_factory.mktemp("yarn")

    def configuration(data):
        files, queues = YARN.configuration(data), {f"yarn.scheduler.capacity.{key}": QUEUES[key] for key in QUEUES}
        more = {"yarn-site.xml": settings, "capacity-scheduler.xml": queues}
        return files | {name: amended(files[name], more[name]) for name in more}

    def service(daemon, nodes):
        def answers():
            assert hdfs.web_json(f"{url}/ws/v1/cluster/metrics")["clusterMetrics"]["activeNodes"] >= nodes

        daemons = (Daemon(daemon.name, (), ("-XX:TieredStopAtLevel=1", *daemon.arguments)),)
        return Private(daemon.name, "hadoop", url, daemons, configuration, answers, place=place)

    manager, node = map(service, YARN.daemons, (0, 1), strict=True)
    with running(manager):
        yield SimpleNamespace(address=settings["yarn.resourcemanager.address"], node=node)


@pytest.fixture
def on_yarn(twins, own_yarn, tmp_path, closed_port):
    """The client is told of two ResourceManagers, of which the first is dead."""
    folder = twins.client_folder(tmp_path / "hadoop")
    managers = {"ha.enabled": "true", "ha.rm-ids": "a,b", "address.a": f"{LOOPBACK}:{closed_port}"}
    managers["address.b"] = own_yarn.address
    (folder / "yarn-site.xml").write_text(site_xml({f"yarn.resourcemanager.{key}": managers[key] for key in managers}))
    (folder / "core-site.xml").write_text(site_xml({"fs.defaultFS": twins.url}))

    def examined(**spark):
        profile = {"spark": {"master": "yarn", "hadoop_conf": "hadoop", **spark}, "archive": "hdfs:///data"}
        return findings(yarn, project_with(tmp_path, {**profile, "hbase": {"thrift": f"{LOOPBACK}:{closed_port}"}}))

    return examined


@pytest.fixture
def on_hdfs(twins, tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(twins.client_folder(tmp_path / "hadoop")))
    return lambda **source: findings(archive, project_with(tmp_path, {"archive": f"{twins.url}/data"}, **source))


def test_yarn_without_a_node_or_the_queue_or_a_home_folder(on_yarn, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    found = on_yarn(queue="realtim")
    assert_found(found, "yarn", "ok", "2 ResourceManagers")
    assert_found(found, "yarn nodes", "failed", "Start a NodeManager")
    assert_found(found, "yarn queue", "failed", "no queue realtim.", "Did you mean realtime?")
    assert_found(found, "yarn staging", "failed", "hdfs://twins/user/guest", "Permission denied")


def test_yarn_queues_and_containers(on_yarn, own_yarn):
    with running(own_yarn.node):
        found = on_yarn(queue="closed", conf={"spark.executor.memory": "3g"})
        assert_found(found, "yarn queue", "failed", "closed is stopped")
        assert_found(found, "yarn containers", "failed", "executor needs 5,504 MB", "at most 5,000")
        found = on_yarn(queue="teams")
        assert_found(found, "yarn queue", "failed", "holds queues", "realtime")
        assert_found(found, "yarn containers", "failed", "3,584 MB for the driver", "all nodes have 6,000")
        found = on_yarn(conf={"spark.executor.cores": "5", "spark.executor.memoryOverhead": "512"})
        assert_found(found, "yarn containers", "failed", "5 cores", "at most 4")
        found = on_yarn(queue="realtime", deploy_mode="client")
        assert [status for status, _ in found.values()] == ["ok"] * 6, found


def test_too_few_datanodes_and_nothing_left_behind(on_hdfs, twins):
    found = on_hdfs(replication=3)
    assert_found(found, "archive", "ok", "hdfs://twins/data/test")
    assert_found(found, "replication events", "failed", "sources.events.replication is 3", "only 1 DataNode")
    assert twins.files("first", "/") == []


def test_a_user_who_may_not_write(on_hdfs, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    assert_found(on_hdfs(), "archive", "failed", "Permission denied: user=guest", "administrator")


def test_safe_mode(on_hdfs, twins):
    twins.administer("-safemode", "enter")
    try:
        assert_found(on_hdfs(), "hdfs safe mode", "failed", "-safemode leave")
    finally:
        twins.administer("-safemode", "leave")


def test_a_dead_datanode_and_then_no_active_namenode(on_hdfs, twins):
    """This ends the module's HDFS, so it comes last."""
    twins.kill("first", "datanode")
    assert_found(on_hdfs(), "archive", "failed", "takes no data", "DataNodes")
    assert twins.files("first", "/") == []
    twins.kill("first")
    assert_found(on_hdfs(), "hdfs", "failed", "Can't use HDFS", "Check that it runs")
