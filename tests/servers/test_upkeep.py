"""Quality gates, retention, compaction and replication, on Kafka, HBase and HDFS."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from kafka import KafkaProducer

from tests.support.jobs import eventually
from tests.support.servers import FILES
from tests.support.world import events_source
from twintide.core.protocol.chores import catch_up
from twintide.core.protocol.collect import GRACE_MS
from twintide.core.state.objects import Objects, now
from twintide.core.state.snapshot import read_snapshot
from twintide.infra.services import hdfs
from twintide.infra.services.kafka import KAFKA
from twintide.spark.session import spark_session

pytestmark = pytest.mark.servers

DAILY = "SELECT ts::date AS day, count(*) AS n FROM events GROUP BY ALL"
DAY_MS = 86_400_000


def produce(topic, *events):
    with closing(KafkaProducer(bootstrap_servers=KAFKA.url)) as producer:
        for sent in [producer.send(topic, json.dumps(each).encode(), b"key", [("trace", b"7")]) for each in events]:
            sent.get(timeout=60)


def listing(site, folder=""):
    return hdfs.web_json(f"{FILES}/twintide/{site.name}/events/{folder}?op=LISTSTATUS")["FileStatuses"]["FileStatus"]


def copies(site):
    """For each archive file, how many copies HDFS keeps of its parts."""
    return [{part["replication"] for part in listing(site, file["pathSuffix"])} for file in listing(site)]


def test_a_bad_day_is_held_back_while_its_neighbours_publish_and_publishes_after_the_fix(site):
    def write(**format):
        checks = [{"expect": "column_values_to_match_regex", "column": "cell", "regex": "^[0-9]+$"}]
        source = events_source({"id": "int", "cell": "varchar"}, kafka=site.name, id="id", checks=checks)
        site.write({"events": source | {"format": {"type": "json", **format}}}, {"daily": DAILY})

    write()
    cells = {1: "11", 2: "n/a", 3: "13"}
    events = [json.dumps({"ts": f"2026-03-0{day}", "id": day, "cell": cell}) for day, cell in cells.items()]
    (site.root / "sent.jsonl").write_text("\n".join(events * 2))
    site.run("send", "events", "sent.jsonl")
    error = site.run("batch", status=1)[1]
    assert "2026-03-02 of events is held back: events failed column_values_to_match_regex" in error
    assert "1 of 1 rows are unexpected" in error
    assert site.rows("SELECT n FROM daily ORDER BY day") == [(1,), (2,), (1,)]
    assert site.json("status")["sources"]["events"]["held"] == ["2026-03-02"]

    write(nulls=["n/a"])
    site.run("batch")
    assert (site.rows("SELECT n FROM daily"), site.answer("FROM daily").settled) == ([(1,)] * 3, True)
    assert site.json("status")["sources"]["events"]["held"] == []


def test_the_archive_is_replicated_compacted_and_expired(site, admin):
    source = events_source({"id": "int"}, kafka=site.name, id="id", retention="5d", replication=2)
    site.write({"events": source}, {"long": DAILY, "short": DAILY}, view_settings={"short": {"retention": "3d"}})
    eventually(lambda: admin.create_topics({site.name: {"num_partitions": 1}}, wait_for_metadata=True))
    today, ahead = datetime.now(UTC).date(), datetime(2091, 1, 1, tzinfo=UTC).date()

    with spark_session(site.project, "test") as spark, site.cluster(spark) as cluster:

        def after(days):
            for passes in range(3):
                later = now() + days * DAY_MS + passes * (GRACE_MS + 1)
                catch_up(Objects(site.objects.store, clock=lambda at=later: at), cluster)

        def archived():
            files = read_snapshot(site.objects).catalog("events").files
            rows = spark.read.parquet(*(f"{site.project.archive}/{file.name}" for file in files))
            return rows.orderBy("position").collect()

        for day in (today, today, ahead):
            produce(site.name, {"ts": str(day), "id": 1})
            site.stream_once(spark)
        before = archived()
        assert (copies(site), before[0].key, before[0].headers[0].value) == ([{2}] * 3, b"key", b"7")

        after(days=2)
        # A test that runs over midnight has files from two days.
        assert copies(site) in ([{2}], [{2}] * (1 + (datetime.now(UTC).date() != today)))
        assert archived() == before
        site.batch(spark)
        assert site.rows("FROM short ORDER BY day") == [(today, 1), (ahead, 1)]

        after(days=9)
        assert (copies(site), archived()) == ([{2}], before[2:])

    site.run("upkeep")
    assert (site.rows("FROM long ORDER BY day"), site.rows("FROM short")) == ([(today, 1), (ahead, 1)], [(ahead, 1)])
    (gap,) = site.json("query", "short")["gaps"]
    assert (gap["reason"], gap["from"], gap["to"][:10] >= str(today + timedelta(6))) == ("expired", None, True)
    assert "the raw records have expired" in site.run("backfill", "--from", today, "--to", today, status=1)[1]
