"""The stream and the batch layer against what Kafka really does."""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from kafka import KafkaProducer, TopicPartition

from tests.support.jobs import Site, eventually
from tests.support.world import events_source
from twintide.core.errors import TwintideError
from twintide.core.protocol.commit import Displaced
from twintide.infra.services.kafka import KAFKA
from twintide.spark.session import spark_session

pytestmark = pytest.mark.servers

VIEWS = {"total": "SELECT count(*) AS n, sum(x) AS x FROM events"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("spark"), "stack")
    site.write({"events": events_source({})}, {})
    with spark_session(site.project, "test") as session:
        yield session


@pytest.fixture
def topic(site, admin):
    site.write({"events": events_source({"x": "integer"}, kafka={"topic": site.name})}, VIEWS)
    create(admin, site.name)
    return site.name


def create(admin, topic):
    eventually(lambda: admin.create_topics({topic: {"num_partitions": 1}}, wait_for_metadata=True))


def event(x):
    return None if x is None else json.dumps({"ts": "2026-03-01T10:00:00Z", "x": x}).encode()


def produce(topic, *values, partition=0):
    with closing(KafkaProducer(bootstrap_servers=KAFKA.url)) as producer:
        for future in [producer.send(topic, event(x), key=b"key", partition=partition) for x in values]:
            future.get(timeout=60)


def drop_before(admin, topic, offset):
    admin.delete_records({TopicPartition(topic, 0): offset})


def in_both_layers(site, spark, expected):
    assert site.rows("FROM total") == expected
    site.batch(spark)
    assert site.rows("FROM total") == expected
    assert site.answer("FROM total").settled


def test_a_tombstone_is_counted_and_is_no_event(site, topic, spark):
    produce(topic, 6, None, 9)
    site.stream_once(spark)
    in_both_layers(site, spark, [(2, 15)])
    (reject,) = site.json("rejects", "events")["rows"]
    assert (reject["place"], reject["reason"]) == (f"{topic}/0@1", "the record has no value (a tombstone)")


def test_only_committed_transactions_count_and_lag_reaches_zero(site, topic, spark):
    with site.streaming(spark), closing(KafkaProducer(bootstrap_servers=KAFKA.url, transactional_id=topic)) as producer:
        producer.init_transactions()
        for values, commit in [((2, 3), True), ((50,), False), ((4,), True)]:
            producer.begin_transaction()
            for x in values:
                producer.send(topic, event(x)).get(timeout=60)
            (producer.commit_transaction if commit else producer.abort_transaction)()
        site.await_rows("FROM total", [(3, 9)])

        def caught_up():
            assert site.json("status")["sources"]["events"]["lag"] == 0

        eventually(caught_up)
    in_both_layers(site, spark, [(3, 9)])


def test_a_topic_made_again_stops_the_stream_until_the_gap_is_accepted(site, topic, spark, admin):
    produce(topic, *[1] * 4)
    site.stream_once(spark)
    admin.delete_topics([topic])
    create(admin, topic)
    produce(topic, *[1] * 6)
    with pytest.raises(TwintideError, match=f"The topic {topic} was deleted and made again.*accept-gap events"):
        site.stream_once(spark)
    assert site.rows("FROM total") == [(4, 4)]
    site.run("accept-gap", "events")
    site.stream_once(spark)
    site.batch(spark)
    assert site.rows("FROM total") == [(10, 10)]


def test_a_topic_made_again_under_a_running_stream_keeps_what_was_counted(site, topic, spark, admin):
    produce(topic, *[1] * 4)
    with site.streaming(spark) as stream:
        site.await_rows("FROM total", [(4, 4)])
        admin.delete_topics([topic])
        with pytest.raises(TwintideError, match="was deleted"):
            stream.result(timeout=300)
    if topic not in admin.list_topics():
        create(admin, topic)
    produce(topic, *[1] * 6)
    site.run("accept-gap", "events")
    site.stream_once(spark)
    site.batch(spark)
    assert site.rows("FROM total") == [(10, 10)]
    assert not site.answer("FROM total").settled


def test_offsets_dropped_unread_are_named_and_then_reported(site, topic, spark, admin):
    produce(topic, 1, 2)
    site.stream_once(spark)
    produce(topic, 10, 20, 30, 400)
    drop_before(admin, topic, 5)
    with pytest.raises(TwintideError, match="dropped offsets 2 to 4 of partition 0 unread"):
        site.stream_once(spark)
    assert "offsets 2 to 4" in site.run("accept-gap", "events")[1]
    site.stream_once(spark)
    site.batch(spark)
    answer = site.json("query", "total")
    assert (answer["rows"], answer["settled"]) == ([{"n": 3, "x": 403}], False)
    assert [(gap["reason"], "offsets 2 to 4" in gap["detail"]) for gap in answer["gaps"]] == [("lost", True)]


def test_records_dropped_before_sealing_keep_the_streams_answer(site, topic, spark, admin, monkeypatch):
    produce(topic, 1, 2, 4)
    with monkeypatch.context() as patch:
        patch.setattr("twintide.core.protocol.chores.seal", lambda *_: False)
        site.stream_once(spark)
    drop_before(admin, topic, 2)
    assert site.batch(spark).problems
    assert site.rows("FROM total") == [(3, 7)]
    site.run("accept-gap", "events", "--recompute")
    site.batch(spark)
    assert site.rows("FROM total") == [(1, 4)]
    assert [gap.reason for gap in site.answer("FROM total").gaps] == ["lost"]


def test_a_partition_added_while_the_stream_runs_counts(site, topic, spark, admin):
    produce(topic, 1)
    with site.streaming(spark):
        site.await_rows("FROM total", [(1, 1)])
        admin.create_partitions({topic: 2})
        produce(topic, 10, 100, partition=1)
        site.await_rows("FROM total", [(3, 111)])
    in_both_layers(site, spark, [(3, 111)])


def test_a_deleted_checkpoint_changes_no_total(site, topic, spark, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    produce(topic, 1)
    with site.streaming(spark) as stream:
        site.await_rows("FROM total", [(1, 1)])
        (checkpoint,) = tmp_path.glob("twintide-checkpoint-*")
        shutil.rmtree(checkpoint, ignore_errors=True)
        produce(topic, 10)
        site.await_rows("FROM total", [(2, 11)])
    stream.result()
    site.stream_once(spark)
    in_both_layers(site, spark, [(2, 11)])


def test_of_two_streams_the_older_stops(site, topic, spark):
    produce(topic, 1)
    with site.streaming(spark) as older:
        site.await_rows("FROM total", [(1, 1)])
        with site.streaming(spark) as newer:
            for _ in range(10):
                produce(topic, 10)
            with pytest.raises(Displaced, match="Another stream has started"):
                older.result(timeout=120)
            site.await_rows("FROM total", [(11, 101)])
        newer.result()
    in_both_layers(site, spark, [(11, 101)])


def test_one_job_reads_several_sources_and_takes_up_a_new_view(site, topic, spark):
    sources = {
        "events": events_source({"x": "integer"}, kafka={"topic": topic}),
        "same_topic": events_source({"x": "varchar"}, kafka={"topic": topic}),
        "sheet": events_source({"x": "integer"}, kafka={"topic": f"{topic}-sheet"}, format="csv"),
    }
    views = {**VIEWS, "texts": "SELECT max(x) FROM same_topic", "cells": "SELECT sum(x) FROM sheet"}
    site.write(sources, views)
    (site.root / "sheet.csv").write_text("X;TS\n5;2026-03-01\n7;2026-03-02\n")
    with site.streaming(spark) as stream:
        site.run("send", "sheet", "sheet.csv")
        produce(topic, 10, 9)
        site.await_rows("FROM total, texts, cells", [(2, 19, "9", 12)])
        site.write(sources, {**views, "least": "SELECT min(x) FROM events"})
        site.apply()
        produce(topic, 20)
        site.await_rows("FROM total, least", [(3, 39, 20)])
    stream.result()
    site.batch(spark)
    assert site.rows("FROM total, texts, cells, least") == [(3, 39, "9", 12, 9)]


def test_send_names_the_record_that_kafka_refuses(site, topic):
    (site.root / "big.jsonl").write_bytes(event(1) + b"\n" + b"x" * (2 << 20) + b"\n")
    assert site.run("send", "events", "big.jsonl", status=1)[1].startswith("big.jsonl:2: Kafka didn't take this record")


def test_a_large_commit_archives_its_own_records(site, topic, spark, admin, monkeypatch):
    monkeypatch.setattr("twintide.streaming.kafka.FULL_RECORDS", 3)
    sources = {name: events_source({"x": "integer"}, kafka={"topic": f"{topic}-{name}"}) for name in ("a", "b", "idle")}
    views = {"sum_a": "SELECT sum(x) FROM a", "sum_b": "SELECT sum(x) FROM b"}
    site.write(sources, views, profiles={"stack": {"archive": "archive"}})
    for name, values in [("a", (1, None, 2)), ("b", (40,))]:
        create(admin, f"{topic}-{name}")
        produce(f"{topic}-{name}", *values)
    with monkeypatch.context() as patch:
        patch.setattr("twintide.core.protocol.chores.seal", lambda *_: False)
        site.stream_once(spark)
    drop_before(admin, f"{topic}-a", 3)
    assert not site.batch(spark).problems
    assert (site.rows("FROM sum_a, sum_b"), site.answer("FROM sum_a, sum_b").settled) == ([(3, 40)], True)
    (part,) = Path(site.project.archive, "b").glob("*/*.parquet")
    assert pq.read_table(part, columns=["key", "value"]).to_pylist() == [{"key": b"key", "value": event(40)}]


def test_avro_messages_and_their_metadata_are_columns_in_both_layers(site, spark, admin):
    schema = {"type": "record", "name": "E", "fields": [{"name": "x", "type": "int"}]}
    (site.root / "e.avsc").write_text(json.dumps(schema))
    columns = {
        "x": "integer",
        "ts": {"type": "timestamp", "metadata": "timestamp"},
        "user": {"type": "bigint", "metadata": "key"},
        "trace": {"type": "varchar", "metadata": "headers.trace"},
    }
    source = {"kafka": site.name, "format": {"type": "avro", "schema_file": "e.avsc"}, "columns": columns, "time": "ts"}
    site.write({"events": source}, {"total": "SELECT x, epoch_ms(ts) AS ms, user, trace FROM events ORDER BY x"})
    create(admin, site.name)
    sent = site.objects.clock()
    with closing(KafkaProducer(bootstrap_servers=KAFKA.url)) as producer:
        for value, key, headers in [(b"\x02", b"7", [("trace", b"a\xff")]), (b"\x04", None, []), (b"\x06", b"x", [])]:
            producer.send(site.name, value, key=key, headers=headers, timestamp_ms=sent).get(timeout=60)
    site.stream_once(spark)
    in_both_layers(site, spark, [(1, sent, 7, "a\\xFF"), (2, sent, None, None)])
