import subprocess
import sys
from pathlib import Path
from threading import Event

import pytest

from tests.support.collecting import SOURCE, lines, record
from twintide.collect.groups import Group
from twintide.collect.keys import Keys
from twintide.collect.run import run
from twintide.collect.to_folder import landing_name
from twintide.core.errors import Outage, UsageError
from twintide.core.project.folder import matching_files, open_project
from twintide.core.project.spec import Source
from twintide.infra.shipping import PROJECT_KEY, Shipment, shipping_settings


def collect(feed):
    run(open_project(feed.root, "local"), "feed", None, Event(), once=True, metrics=None)


@pytest.mark.parametrize(
    ("collector", "source", "message"),
    [
        ({}, {}, "exactly one of tail, tcp"),
        ({"tcp": 1, "udp": 1}, {}, "exactly one of tail, tcp"),
        ({"tcp": "0.0.0.0:5140"}, {}, r"tcp.listen: anyone who reaches 0.0.0.0:5140 .* allow: \[NETWORK\]\."),
        ({"http": "[::]:80"}, {}, "or a token"),
        ({"udp": "there:514"}, {}, "Write a port"),
        ({"udp": {"listen": 1, "allow": "10.0.0.1/8"}}, {}, "Write an address or a network"),
        ({"udp": {"listen": 1, "alow": "10.0.0.1"}}, {}, "Did you mean allow"),
        ({"tail": "logs/*", "key": "ui"}, {}, "Did you mean uid"),
        ({"tail": "landing/*"}, {}, "would read the files that it writes"),
        ({"tail": "logs/*"}, {"files": "one.json"}, "no local glob that takes new files"),
        ({"tcp": 1}, {"format": "avro"}, "cut into lines"),
        ({"ftp": {"url": "${NO_SUCH_URL}"}}, {}, "ftp.url: the environment variable NO_SUCH_URL isn't set"),
        ({"ftp": {"url": "127.0.0.1/in"}}, {}, "write ftp://USER@HOST"),
        ({"ftp": {"url": "ftp://me:12/34@127.0.0.1/in"}}, {}, "give the password under `password`"),
        ({"database": {"url": "nonsense", "table": "t", "column": "n"}}, {}, "write a SQLAlchemy URL"),
    ],
)
def test_a_wrong_collector_is_explained(feed_of, collector, source, message):
    with pytest.raises(UsageError, match=message):
        collect(feed_of(collector, source=source))


def test_a_missing_extra_names_its_install_command(feed_of, monkeypatch):
    monkeypatch.setitem(sys.modules, "pika", None)
    monkeypatch.delitem(sys.modules, "twintide.collect.amqp", raising=False)
    monkeypatch.delattr("twintide.collect.amqp", raising=False)
    with pytest.raises(UsageError, match=r"pip install '\.\[collect-amqp\]'"):
        collect(feed_of({"amqp": {"url": "amqp://127.0.0.1", "queue": "q"}}))


def test_secrets_are_neither_needed_nor_shipped_by_other_commands(feed_of):
    feed = feed_of({"amqp": {"url": "amqp://me:hunter2@127.0.0.1", "password": "${NO_SUCH_SECRET}", "queue": "q"}})
    project = open_project(feed.root, "local")
    shipped = shipping_settings(project, Path(), {})[PROJECT_KEY]
    assert "hunter2" not in shipped + repr(project)
    assert Shipment.model_validate_json(shipped).spec.sources == project.spec.sources


@pytest.mark.parametrize(
    ("kind", "scheme", "more"),
    [
        ("amqp", "amqp", {"queue": "q"}),
        ("database", "postgresql", {"table": "t", "column": "n"}),
        ("ftp", "ftp", {}),
        ("sftp", "sftp", {}),
    ],
)
def test_an_absent_server_is_an_outage_that_shows_no_password(feed_of, closed_port, kind, scheme, more):
    with pytest.raises(Outage, match=f"collectors.feed.{kind}") as raised:
        collect(feed_of({kind: {"url": f"{scheme}://me:hunter2@127.0.0.1:{closed_port}/x", **more}}))
    assert "hunter2" not in str(raised.value)
    assert raised.value.__suppress_context__


@pytest.mark.parametrize("glob", ["in/*", "in/", "in/**/*.json", "in/**", "in/*/day=????/[a-c]*-*.log", "in/*.gz"])
def test_a_landed_file_matches_the_glob(tmp_path, glob):
    path = landing_name(tmp_path, Source.model_validate(SOURCE | {"files": ["hdfs:///in/*", glob]}), "feed")
    path.parent.mkdir(parents=True)
    path.touch()
    assert matching_files(tmp_path, [glob]) == [str(path.relative_to(tmp_path))]


def test_keys_stay_beside_their_records():
    keys = Keys(Source.model_validate(SOURCE), "UTC", "uid")
    group = Group.of([record(1), b"broken", b"\xef\xbb\xbf" + record(2), record(3)])
    assert keys(group).to_pylist() == ["u1", None, "u2", "u3"]


def test_collecting_imports_no_spark(feed_of):
    feed = feed_of({"tail": "app.log"})
    (feed.root / "app.log").write_bytes(lines([1]))
    command = [sys.executable, "-X", "importtime", "-m", "twintide.cli", "collect", "feed", "--once"]
    imports = subprocess.run(command, cwd=feed.root, env=feed.environment, capture_output=True, text=True).stderr
    assert feed.numbers() == [1]
    assert "pyarrow" in imports
    assert "pyspark" not in imports
