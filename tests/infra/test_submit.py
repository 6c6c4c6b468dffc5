"""What `submit` decides before any cluster is involved."""

import os
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.world import events_source, write_project
from twintide.core.errors import UsageError
from twintide.core.prepare import prepare
from twintide.core.project.folder import open_project
from twintide.infra.bundle import bundle_of
from twintide.infra.environment import needed_distributions
from twintide.infra.hadoop_conf import hadoop_variables
from twintide.infra.properties import read_properties, write_properties
from twintide.infra.settings import requested_slots, yarn_settings
from twintide.infra.shipping import PROJECT_KEY, Shipment
from twintide.infra.spark_home import cluster_spark
from twintide.infra.submit import submission

CLUSTER = {"hbase": {"thrift": "127.0.0.1:1"}, "archive": "hdfs:///data"}
VIEWS = {"total": "SELECT count(*) FROM events"}


@pytest.fixture(autouse=True)
def _no_cluster(monkeypatch):
    for name in ("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def opened(tmp_path):
    def opened(name="prod", views=VIEWS, **profile):
        write_project(tmp_path / "shop", {"events": events_source({})}, views, profiles={name: profile})
        return open_project(tmp_path / "shop", name)

    return opened


def spark_with(folder, *jars):
    (folder / "jars").mkdir(parents=True)
    for jar in jars:
        (folder / "jars" / jar).touch()
    return {"home": str(folder)}


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"archive": "hdfs:///data"}, "SQLite store. Add hbase"),
        ({"hbase": CLUSTER["hbase"]}, "Set archive: hdfs:///"),
        (CLUSTER, "set spark.hadoop_conf"),
    ],
)
def test_yarn_needs_what_its_nodes_can_reach(opened, profile, message):
    with pytest.raises(UsageError, match=message), submission(opened(**profile, spark={"master": "yarn"}), ["batch"]):
        pass


@pytest.mark.parametrize("key", ["spark.executorEnv.A", "spark.yarn.appMasterEnv.A", "spark.driver.extraJavaOptions"])
def test_a_secret_that_spark_would_show_is_refused(opened, monkeypatch, key):
    monkeypatch.setenv("WORD", "sesame")
    with pytest.raises(UsageError, match=key), submission(opened(spark={"conf": {key: "-Da=${WORD}"}}), ["batch"]):
        pass


def test_only_a_private_file_holds_secrets_and_each_submission_has_its_own(opened, monkeypatch):
    monkeypatch.setenv("WORD", "sesame")
    project = opened(spark={"conf": {"spark.hadoop.login": "${WORD}"}})
    with submission(project, ["batch"]) as one, submission(project, ["batch"]) as other:
        file = Path(one.properties_file)
        settings = read_properties(file.read_text())
        assert (settings["spark.hadoop.login"], file.stat().st_mode & 0o077) == ("sesame", 0)
        assert r"spark\.hadoop\.login" in settings["spark.redaction.regex"]
        assert "sesame" not in one.shell_command + repr(one)
        assert one.properties_file != other.properties_file and one.key != other.key
        assert Shipment.model_validate_json(settings[PROJECT_KEY]).spec.sources == project.spec.sources
        assert one.report().status == 1
    assert not file.exists()


def test_a_shipped_project_fills_only_an_empty_store(opened):
    project = opened("local")
    shipped = replace(project, shipped=project.root)
    assert list(prepare(shipped).definitions.views) == ["total"]
    opened("local", {"other": VIEWS["total"]})
    assert list(prepare(shipped).definitions.views) == ["total"]
    assert list(prepare(project).definitions.views) == ["other"]


def test_the_profile_overrides_the_cluster_and_lists_are_joined(opened):
    project = opened(spark={"conf": {"spark.executor.cores": "4", "spark.yarn.dist.archives": "own.zip"}})
    defaults = {"spark.executor.cores": "3", "spark.executor.instances": "5", "spark.executor.extraClassPath": "/lzo"}
    settings = yarn_settings(project, defaults, [Path("/a.jar")], {"kafka": "hdfs:///k"}, cluster=True, endless=False)
    assert settings["spark.executor.memoryOverhead"] == "4480m"
    assert settings["spark.yarn.dist.archives"] == "own.zip,hdfs:///k#twintide-kafka"
    assert settings["spark.executor.extraClassPath"].startswith("/lzo:twintide-kafka/a.jar:")
    assert (settings["spark.yarn.maxAppAttempts"], requested_slots(settings | {"spark.master": "yarn"})) == ("1", 20)


def test_the_stack_keeps_its_own_cluster(opened, monkeypatch, tmp_path):
    monkeypatch.setenv("HADOOP_CONF_DIR", "/etc/hadoop")
    stack = opened("stack", spark={"queue": "fast"})
    assert (stack.profile.spark.master, stack.profile.spark.queue) == ("yarn", "fast")
    assert hadoop_variables(stack)["HADOOP_CONF_DIR"].startswith(str(tmp_path))
    assert hadoop_variables(opened()) == {"HADOOP_CONF_DIR": "/etc/hadoop"}
    assert hadoop_variables(opened(spark={"hadoop_conf": "views"}))["YARN_CONF_DIR"] == f"{tmp_path}/shop/views"


def test_the_connector_follows_the_clusters_spark(opened, tmp_path, monkeypatch, caplog):
    jar = Path("3.5.10/spark-sql-kafka-0-10.jar")
    monkeypatch.setattr("twintide.infra.spark_home.fetch", lambda name: [name / jar])
    vendor = cluster_spark(opened(spark=spark_with(tmp_path / "a", "spark-core_2.12-3.5.1-vendor-2.jar")))
    with caplog.at_level("INFO", "twintide"):
        assert vendor.connector({}) == ["spark-kafka-3.5_2.12" / jar]
    assert "spark-sql-kafka-0-10_2.12:3.5.1" in caplog.text
    assert vendor.connector({"spark.jars": "/opt/spark-sql-kafka-0-10.jar"}) == []
    with pytest.raises(UsageError, match=r"spark\.jars\.packages: .*_2\.13:9\.0\.0"):
        cluster_spark(opened(spark=spark_with(tmp_path / "b", "spark-core_2.13-9.0.0.jar"))).connector({})
    with pytest.raises(UsageError, match=r"is Spark 3\.4\.4"):
        cluster_spark(opened(spark=spark_with(tmp_path / "c", "spark-core_2.12-3.4.4.jar")))


def test_properties_are_read_as_java_reads_them(tmp_path):
    text = "# no\n a  1 2 \nb=x\\\n   y\n! no\nc : \\u00e9\\t=\nempty\n"
    assert read_properties(text) == {"a": "1 2", "b": "xy", "c": "é\t=", "empty": ""}
    odd = {"a": "one\nb=two \\n 三"}
    assert read_properties(write_properties(odd, tmp_path, "odd").read_text()) == odd


def test_jobs_get_their_dependencies_and_no_tools():
    needed = needed_distributions().keys()
    assert needed >= {"duckdb", "pyarrow", "thriftpy2", "crc32c", "pydantic-core", "great-expectations", "scipy"}
    assert needed.isdisjoint({"twintide", "pyspark", "py4j", "fastapi", "starlette", "pytest", "mypy", "hypothesis"})


def test_a_bundle_is_named_by_its_content_and_comes_compiled(tmp_path):
    first = bundle_of("code", {"a.py": b"print(1)"})
    made = first.file.stat().st_mtime_ns
    assert bundle_of("code", {"a.py": b"print(1)"}).file.stat().st_mtime_ns == made
    assert bundle_of("code", {"a.py": b"print(2)"}) != first
    with tarfile.open(first.file) as archive:
        archive.extractall(tmp_path / "out", filter="data")
    (tmp_path / "out" / "a.py").write_text("print('compiled again')")
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "out")}
    assert subprocess.check_output([sys.executable, "-c", "import a"], env=env) == b"1\n"
