"""Tables, queues and file servers, into a landing folder."""

import gzip
import json
import sqlite3
import time
import zipfile
from contextlib import closing

import psycopg
import pytest

from tests.support import origins
from tests.support.collecting import lines, record, until


@pytest.fixture(scope="module")
def postgresql():
    with origins.postgresql() as server:
        yield server


def test_ties_are_taken_once_across_pages_and_runs(feed_of, tmp_path):
    table = {"url": f"sqlite:///{tmp_path}/db", "table": "order lines", "column": "ts", "settle": 0.01}
    feed = feed_of({"database": table})
    with closing(sqlite3.connect(tmp_path / "db", autocommit=True)) as db:
        db.execute('CREATE TABLE "order lines" (n integer PRIMARY KEY, ts timestamp)')
        insert = """WITH s(n) AS (SELECT ? UNION ALL SELECT n + 1 FROM s WHERE n < ?)
            INSERT INTO "order lines" SELECT n, '2026-03-01 10:00:00' FROM s"""
        for first, last in ((0, 24_999), (25_000, 25_009)):
            db.execute(insert, (first, last))
            feed.once()
    assert feed.numbers() == list(range(25_010))
    assert "in the order of ts, n" in feed_of({"database": table | {"column": "n"}}).once(status=2)


@pytest.mark.servers
def test_a_row_that_commits_late_is_not_passed_over(feed_of, postgresql):
    db, login = postgresql
    db.execute("CREATE TABLE late (n serial PRIMARY KEY)")
    feed = feed_of({"database": {**login, "table": "public.late", "column": "n", "settle": 0.05}})
    db.execute("INSERT INTO late DEFAULT VALUES")
    feed.start()
    feed.await_numbers([1])
    with psycopg.connect(login["url"], password=login["password"]) as slow:
        slow.execute("INSERT INTO late DEFAULT VALUES")
        db.execute("INSERT INTO late DEFAULT VALUES")
        time.sleep(1.5)
    assert feed.await_numbers([2, 3]) == [1, 2, 3]


@pytest.mark.servers
def test_copies_share_a_table_and_keep_its_values(feed_of, postgresql):
    db, login = postgresql
    db.execute(
        """CREATE TABLE "Odd; name" (id uuid PRIMARY KEY, n int, ts timestamptz, "a ""b" numeric(30, 9), j jsonb);
        INSERT INTO "Odd; name" SELECT gen_random_uuid(), n, '2026-03-01 10:00:00.000001Z', 0.000000001, '{"k": "é"}'
        FROM generate_series(1, 25000) n"""
    )
    source = {"columns": {"ts": "timestamp", 'a "b': "decimal(30,9)"}}
    feed = feed_of({"database": {**login, "table": "Odd; name", "column": "ts", "settle": 0.05}}, source=source)
    assert [copy.process.wait() for copy in [feed.start("--once"), feed.start("--once")]] == [0, 0]
    assert sorted(feed.numbers()) == list(range(1, 25_001))
    assert json.loads(feed.landed()[0])["j"] == {"k": "é"}
    (landed, *_) = sorted(feed.root.glob("landing/*"))
    parsed = json.loads(feed.run("parse", "events", str(landed), "--format", "json", "--limit", "1").splitlines()[0])
    assert parsed["rows"] == [{"ts": "2026-03-01T10:00:00.000001+00:00", 'a "b': 1e-9}]
    wrong = feed_of({"database": {**login, "password": "hunter2", "table": "t", "column": "n"}}).once(status=1)
    assert "password authentication failed" in wrong
    assert "hunter2" not in wrong


@pytest.mark.servers
def test_a_queue_outlasts_its_brokers_death(feed_of, tmp_path):
    with origins.rabbitmq(tmp_path / "rabbit") as (server, login):
        feed = feed_of({"amqp": {**login, "queue": "events"}})
        assert "no queue 'events'" in feed.once(status=1)
        origins.publish(server, "events", [*map(record, range(5000)), b"x" * 1_000_001])
        assert "Collected 5,000 records; dropped 1 (too_large)." in feed.once()
        copy = feed.start()
        origins.publish(server, "events", map(record, range(5000, 10_000)))
        until(lambda: len(feed.numbers()) > 5000)
        server.close()
        copy.await_log("Trying again")
        server.start()
        origins.publish(server, "events", [record(10_000)])
        assert set(feed.await_numbers(range(10_001))) == set(range(10_001))
        assert origins.PASSWORD not in copy.stop()


@pytest.mark.servers
@pytest.mark.parametrize("kind", ["ftp", "sftp"])
def test_copies_share_a_file_server(feed_of, tmp_path, kind):
    with getattr(origins, kind)(tmp_path / "server") as (files, login):
        feed = feed_of({kind: {**login, "files": ["*.json", "*.gz", "*.zip"], "settle": 0.05}})
        (files / "folder.json").mkdir()
        (files / "a 数据.json").write_bytes(lines(range(10)))
        (files / "b.gz").write_bytes(gzip.compress(lines(range(10, 20))))
        with zipfile.ZipFile(files / "c.zip", "w") as archive:
            archive.writestr("one", lines([20]))
            archive.writestr("two", lines([21]))
        for skipped in (".hidden.json", "d.part"):
            (files / skipped).write_bytes(lines([-1]))
        assert [copy.process.wait() for copy in [feed.start("--once"), feed.start("--once")]] == [0, 0]
        assert feed.numbers() == list(range(22))

        (files / "a 数据.json").write_bytes(lines([*range(10), 22]))
        (files / "b.gz").write_bytes(gzip.compress(lines([23])))
        (files / "bad.gz").write_bytes((whole := gzip.compress(lines([25])))[:-12])
        (files / "e.json").write_bytes(lines([24]))
        assert "bad.gz is cut off" in feed.once(status=1)
        (files / "bad.gz").write_bytes(whole)
        feed.once()
        assert feed.numbers() == list(range(26))

        if kind == "sftp":
            (tmp_path / "server/known").write_text("")
            assert "put it into known_hosts" in feed.once(status=1)
