"""The commands on the embedded default, with real Spark."""

import json
import os
import signal

from tests.support.jobs import eventually

COLUMNS = {"id": "bigint", "ts": "timestamp", "amount": "integer"}
SOURCES = {
    "orders": {"files": "orders/*", "format": "json", "columns": COLUMNS, "time": "ts", "id": ["id"]},
    "refunds": {"files": "refunds/*", "format": "csv", "columns": COLUMNS, "time": "ts"},
}
VIEWS = {
    "sales": "SELECT ts::date AS day, count(*) AS orders, sum(amount) AS amount FROM orders GROUP BY ALL",
    "returned": "SELECT sum(amount) AS amount FROM refunds",
}


def order(number, day, amount):
    return json.dumps({"id": number, "ts": f"2026-03-0{day}T10:00:00Z", "amount": amount}) + "\n"


def land(site, name, text):
    (site.root / name).parent.mkdir(exist_ok=True)
    with (site.root / name).open("a") as file:
        file.write(text)


def test_a_stream_follows_files_and_the_project_and_stops_cleanly(site):
    site.write(SOURCES, VIEWS)
    land(site, "orders/a.jsonl", order(1, 1, 10) + "{broken\n")
    land(site, "refunds/a.csv", "amount;id;ts\n3;1;2026-03-01 11:00:00\n")
    stream = site.start("stream")
    site.await_rows("SELECT s.amount, r.amount FROM sales s, returned r", [(10, 3)])
    land(site, "orders/a.jsonl", order(2, 2, 5) + order(1, 1, 10))
    site.await_rows("SELECT sum(orders) FROM sales", [(3,)])

    site.write(SOURCES, {**VIEWS, "largest": "SELECT max(amount) AS amount FROM orders"})
    assert site.json("apply")["views"]["largest"] == "added; run batch to build it"
    land(site, "orders/b.jsonl", order(3, 2, 7))
    site.await_rows("FROM largest", [(7,)])
    assert {gap["reason"] for gap in site.json("query", "largest")["gaps"]} == {"building"}

    assert "A stream is running" in site.run("batch")[1]
    assert site.json("query", "largest")["rows"] == [{"amount": 10}]
    assert site.json("query", "sales")["settled"]
    counts = {"orders_before": 2, "orders_after": 1, "amount_before": 20, "amount_after": 10}
    assert site.json("diff", "sales")["rows"] == [{"change": "changed", "day": "2026-03-01", **counts}]
    (reject,) = site.json("rejects", "orders")["rows"]
    assert (reject["place"], reject["record"]) == ("orders/a.jsonl:2", "{broken")

    stream.send_signal(signal.SIGTERM)
    out, err = stream.communicate(timeout=120)
    assert (stream.returncode, out) == (0, "")
    assert "WARN" not in err and "Traceback" not in err
    report = site.json("status")
    assert not report["stream_running"]
    assert report["sources"]["orders"].items() >= {"read": 5, "accepted": 3, "duplicate": 1, "rejected": 1}.items()


def test_the_batch_layer_needs_no_stream_and_a_backfill_takes_its_days(site):
    site.write(SOURCES, VIEWS)
    land(site, "orders/a.jsonl", order(1, 1, 10) + order(2, 2, 5.5) + order(3, 3, 1.5).rstrip())
    assert [row["read"] for row in site.json("batch")["published"]] == [1, 1, 1]
    assert site.rows("SELECT day(day), amount FROM sales") == [(1, 10)]

    fixed = {**SOURCES["orders"], "columns": {**COLUMNS, "amount": "decimal(9,1)"}}
    site.write({**SOURCES, "orders": fixed}, VIEWS)
    (site.root / "orders/photo.gz").write_bytes(b"\x1f\x8b\x08")
    _, err = site.run("backfill", "--from", "2026-03-02", "--to", "2026-03-02", status=1)
    assert "orders/photo.gz is cut off" in err.splitlines()[-1]
    answer = site.json("query", "sales")
    assert answer["rows"] == [{"day": "2026-03-02", "orders": 1, "amount": "5.5"}]
    assert [gap["from"][:10] for gap in answer["gaps"] if gap["reason"] == "building"] == ["2026-03-01", "2026-03-03"]

    site.write(SOURCES, VIEWS, profiles={"local": {"archive": "elsewhere"}})
    assert "has its raw records in another archive" in site.run("batch", status=1)[1]


def test_a_stream_that_is_stopped_while_it_starts_exits_cleanly(site):
    site.write(SOURCES, VIEWS)
    stream = site.start("stream")
    eventually(lambda: (site.project.state_folder / "spark.log").stat())
    stream.send_signal(signal.SIGTERM)
    assert stream.wait(timeout=120) == 0


def test_a_missing_java_is_one_line(site, tmp_path):
    site.write(SOURCES, VIEWS)
    _, err = site.run("stream", "--once", status=1, env={**os.environ, "JAVA_HOME": str(tmp_path)})
    assert err == f"There is no java under JAVA_HOME ({tmp_path}). Install Java 25, or point JAVA_HOME at it.\n"


def test_a_missing_server_is_one_line(site, closed_port):
    sources = {"orders": {**SOURCES["orders"], "kafka": {"topic": "orders"}}}
    address = f"127.0.0.1:{closed_port}"
    profiles = {"no_kafka": {"kafka": {"bootstrap": address}}, "no_hbase": {"hbase": {"thrift": address}}}
    site.write(sources, {}, profiles=profiles)
    for profile, command, server in [("no_kafka", "stream", "Kafka"), ("no_hbase", "batch", "HBase's Thrift server")]:
        (line,) = site.run(command, "--profile", profile, status=1)[1].splitlines()
        assert line.startswith(f"{server} doesn't answer at {address}. Start it with `twintide stack up`")


def test_wrong_calls_exit_2(site):
    site.write(SOURCES, VIEWS)
    site.apply()
    for arguments, message in [
        (["query", "sails"], "Did you mean sales?"),
        (["query", "sales", "--where", "day"], "COL=VALUE"),
        (["query", "FROM sales", "--by", "day"], "go with a view's name"),
        (["rejects", "order"], "Did you mean orders?"),
        (["status", "--profile", "stak"], "Did you mean stack?"),
        (["send", "orders", "twintide.yaml"], "has no topic"),
        (["backfill", "--from", "2026-03-02", "--to", "2026-03-01"], "is after"),
    ]:
        out, err = site.run(*arguments, status=2)
        assert message in err and not out
