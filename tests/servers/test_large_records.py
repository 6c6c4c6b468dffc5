"""Records that together are far larger than the JVM's memory."""

import json
from contextlib import closing

import pytest
from kafka import KafkaProducer

from tests.support.world import events_source
from twintide.infra.services.kafka import KAFKA

pytestmark = pytest.mark.servers


def test_small_records_and_then_a_gigabyte_of_large_ones(site, admin):
    source = events_source({"note": "varchar"}, kafka={"topic": site.name})
    profile = {"archive": "archive", "spark": {"master": "local[1]", "conf": {"spark.driver.memory": "600m"}}}
    views = {"total": "SELECT count(*) AS n, sum(length(note)) AS letters FROM events"}
    site.write({"events": source}, views, profiles={"stack": profile})
    admin.create_topics({site.name: {"num_partitions": 1}}, wait_for_metadata=True)
    sizes = [1] * 100 + [900_000] * 1200
    with closing(KafkaProducer(bootstrap_servers=KAFKA.url)) as producer:
        for size in sizes:
            value = json.dumps({"ts": "2026-03-01T10:00:00Z", "note": "x" * size}).encode()
            producer.send(site.name, value).get(timeout=60)
    site.run("batch")
    answer = site.answer("FROM total")
    assert (site.rows("FROM total"), answer.settled) == ([(len(sizes), sum(sizes))], True)
