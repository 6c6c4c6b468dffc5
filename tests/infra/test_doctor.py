"""`doctor` and `ddl` with no servers: on closed ports, on the wrong listeners, and on programs."""

import csv
import json
import socket
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata

import pytest

from tests.support.doctor import assert_found, findings, project_with
from tests.support.jobs import Site
from tests.support.world import events_source
from twintide.core.store.ddl import statements
from twintide.infra.doctor import archive, hadoop, hbase, kafka, programs, yarn
from twintide.infra.doctor.examine import run
from twintide.infra.doctor.finding import ok
from twintide.infra.services.formats import site_xml


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def silent():
    """The address of a listener that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def hadoop_folder(root, address):
    (root / "hadoop").mkdir()
    (root / "hadoop/core-site.xml").write_text(site_xml({"fs.defaultFS": f"hdfs://{address}"}))
    (root / "hadoop/yarn-site.xml").write_text(site_xml({"yarn.resourcemanager.address": address}))


def all_at(root, address):
    hadoop_folder(root, address)
    spark = {"master": "yarn", "hadoop_conf": "hadoop", "conf": {"spark.jars.packages": "a:spark-sql-kafka-0-10:1"}}
    return {"kafka": {"bootstrap": address}, "hbase": {"thrift": address}, "archive": "hdfs:///data", "spark": spark}


def test_the_local_profile_passes_and_nothing_is_written(tmp_path):
    site = Site(tmp_path, "local")
    site.write({"events": events_source({})}, {})
    before = set(tmp_path.rglob("*"))
    rows = {row["check"]: row for row in csv.DictReader(site.run("doctor", "--format", "csv")[0].splitlines())}
    assert [name for name, row in rows.items() if row["status"] != "unused"] == ["java", "spark", "archive"]
    assert rows["spark"]["version"] == metadata.version("pyspark")
    assert set(tmp_path.rglob("*")) == before


def test_dead_servers_each_fail_and_no_secret_shows(tmp_path, closed_port, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter/2")
    address = f"127.0.0.1:{closed_port}"
    profile = all_at(tmp_path, address)
    profile["spark"]["conf"]["spark.hadoop.fs.password"] = "${PASSWORD}"
    with closing(Site(tmp_path, "prod")) as site:
        site.write({"events": events_source({})}, {}, profiles={"prod": profile})
        out, err = site.run("doctor", "--format", "json", status=1)
    failures = {row["check"]: row["detail"] for row in json.loads(out)["checks"] if row["status"] == "failed"}
    assert list(failures) == ["kafka", f"hbase {address}", "hdfs", "yarn"]
    assert all(str(closed_port) in detail for detail in failures.values()), failures
    assert err == "4 checks failed for the profile prod.\n"
    assert "hunter" not in out


def test_silent_servers_fail_by_their_own_time_outs(tmp_path, silent):
    project = project_with(tmp_path, all_at(tmp_path, silent))
    checks = {name: check for system in (kafka, hbase, archive, yarn) for name, check in system.checks(project).items()}
    found = {each.check: (each.status, each.detail) for each in run(checks)}
    assert_found(found, "kafka", "failed", "doesn't answer as Kafka does")
    assert_found(found, f"hbase {silent}", "failed", "timed out")
    assert_found(found, "hdfs", "failed", "SocketTimeoutException")
    assert_found(found, "yarn", "failed", "SocketTimeoutException")


def test_a_web_server_is_no_gateway(tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        default_request_version = "HTTP/1.1"

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        found = findings(hbase, project_with(tmp_path, {"hbase": {"thrift": address}}))
    assert_found(found, f"hbase {address}", "failed", "is a web server")


def test_a_check_that_hangs_or_breaks_hides_no_other():
    never = threading.Event()

    def hanging():
        yield ok("before", "s3a://key:se/cret@bucket can be written.")
        never.wait()

    started = time.monotonic()
    found = run({"hanging": hanging, "broken": lambda: {}["key"], "sound": lambda: iter([ok("sound", "")])}, 1)
    never.set()
    assert time.monotonic() - started < 20
    statuses = [(each.check, each.status) for each in found]
    assert statuses == [("before", "ok"), ("hanging", "failed"), ("broken", "failed"), ("sound", "ok")]
    assert found[0].detail == "s3a://***@bucket can be written."


def test_a_hadoop_configuration_that_is_missing_or_broken(tmp_path, closed_port):
    def examined(**spark):
        return findings(hadoop, project_with(tmp_path, {"spark": {"master": "yarn", **spark}}))

    check = "hadoop configuration"
    assert_found(examined(), check, "failed", "no core-site.xml", "HADOOP_CONF_DIR")
    assert_found(examined(hadoop_conf="hadoop"), check, "failed", "there is no folder")
    hadoop_folder(tmp_path, f"127.0.0.1:{closed_port}")
    assert_found(examined(hadoop_conf="hadoop"), check, "ok", str(tmp_path / "hadoop"))
    (tmp_path / "hadoop/yarn-site.xml").write_text("<configuration>")
    assert_found(examined(hadoop_conf="hadoop"), check, "failed", "yarn-site.xml: no element found: line 1")


def test_archives_off_hdfs(tmp_path):
    def examined(place):
        return findings(archive, project_with(tmp_path, {"archive": place}))

    assert_found(examined("twintide.yaml/archive"), "archive", "failed", "twintide.yaml isn't a folder")
    assert_found(examined("unknown://place"), "archive", "failed", 'No FileSystem for scheme "unknown"')
    (shared := tmp_path / "shared").mkdir()
    assert_found(examined(shared.as_uri()), "archive", "ok", "shared/test")
    assert list(shared.iterdir()) == []


@pytest.mark.parametrize(
    ("jar", "check", "status", "words"),
    [
        ("2.12-3.4.1", "spark", "failed", "Use Spark 3.5 or newer"),
        ("2.12-3.5.6", "spark", "warning", "isn't made for Java 25. Point JAVA_HOME at Java 17"),
        ("2.13-4.1.0", "spark", "warning", "at Java 21"),
        ("2.13-4.2.1", "spark", "ok", "theirs/bin/spark-submit"),
        ("2.13-5.0.0", "spark", "failed", "too new"),
        ("2.13-4.99.0", "kafka connector", "failed", "spark-sql-kafka-0-10_2.13:4.99.0"),
    ],
)
def test_the_profiles_spark(tmp_path, closed_port, monkeypatch, jar, check, status, words):
    monkeypatch.setattr("twintide.infra.spark_home.major_version", lambda _: 25)
    for name in (f"jars/spark-core_{jar}.jar", "bin/spark-submit"):
        (file := tmp_path / "theirs" / name).parent.mkdir(parents=True)
        file.touch(0o755)
    kafka = {"kafka": {"bootstrap": f"127.0.0.1:{closed_port}"}} if "kafka" in check else {}
    found = findings(programs, project_with(tmp_path, {"spark": {"home": "theirs"}, **kafka}))
    assert_found(found, check, status, words)


def test_no_java_and_no_great_expectations(tmp_path, monkeypatch):
    project = project_with(tmp_path, {}, checks=[{"expect": "column_values_to_not_be_null", "column": "ts"}])
    assert_found(findings(programs, project), "great expectations", "ok")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    found = findings(programs, project)
    assert_found(found, "java", "failed", "JAVA_HOME")
    assert_found(found, "great expectations", "failed", "pip install")


def test_ddl_quotes_a_user_for_ruby():
    assert statements("web-shop", 4, "CORP\\o'neil")[1] == r"grant 'CORP\\o\'neil', 'RW', 'twintide_web-shop'"
