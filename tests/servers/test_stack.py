"""The running stack. These tests kill and restart its servers, and leave them up."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from uuid import uuid4

import happybase
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError
from tenacity import Retrying, stop_after_delay, wait_fixed

from twintide.infra import stack
from twintide.infra.service import LOOPBACK, Service
from twintide.infra.services.hbase import HBASE, THRIFT_PORT
from twintide.infra.services.kafka import KAFKA

pytestmark = pytest.mark.servers


def connect() -> closing[happybase.Connection]:
    return closing(happybase.Connection(LOOPBACK, THRIFT_PORT, timeout=120_000))


@pytest.fixture
def table() -> Iterator[str]:
    name = f"stack_{uuid4().hex}"
    with connect() as connection:
        connection.create_table(name, {"d": {}})
    yield name
    stack.up([HBASE])
    with connect() as connection:
        connection.delete_table(name, disable=True)


@pytest.fixture
def topic() -> Iterator[str]:
    name = f"stack_{uuid4().hex}"
    with closing(KafkaAdminClient(bootstrap_servers=KAFKA.url)) as admin:
        admin.create_topics({name: {"num_partitions": 1, "replication_factor": 1}}, wait_for_metadata=True)
    yield name
    stack.up([KAFKA])
    with closing(KafkaAdminClient(bootstrap_servers=KAFKA.url)) as admin:
        admin.delete_topics([name])


def kill(service: Service) -> None:
    for pid in stack.status(service).pids.values():
        os.kill(pid, signal.SIGKILL)
    for attempt in Retrying(stop=stop_after_delay(30), wait=wait_fixed(0.1), reraise=True):
        with attempt:
            assert stack.status(service).pids == {}


def committed_values(topic: str) -> list[bytes]:
    partition = TopicPartition(topic, 0)
    values: list[bytes] = []
    with closing(KafkaConsumer(bootstrap_servers=KAFKA.url, isolation_level="read_committed")) as consumer:
        consumer.assign([partition])
        consumer.seek_to_beginning()
        end = consumer.end_offsets([partition])[partition]
        while consumer.position(partition) < end:
            values += [record.value for record in consumer.poll(timeout_ms=500).get(partition, [])]
    return values


def test_up_leaves_running_services_alone() -> None:
    services = stack.select()
    before = [stack.status(service) for service in services]
    stack.up(services)
    assert all(status.running for status in before)
    assert [stack.status(service) for service in services] == before


@pytest.mark.parametrize("service", stack.select(), ids=lambda service: service.name)
def test_every_listener_is_on_loopback(service: Service) -> None:
    sockets = set()
    for pid in stack.status(service).pids.values():
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                sockets.add(str(descriptor.readlink()))
    tables = (table.read_text().splitlines()[1:] for table in Path("/proc/net").glob("tcp*"))
    rows = [line.split() for lines in tables for line in lines]
    # The kernel writes the state LISTEN as 0A, and an address in hexadecimal with its bytes reversed.
    hosts = {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}
    assert hosts == {"0100007F"}


def test_hbase_keeps_confirmed_writes_through_kills(table: str) -> None:
    written: dict[bytes, dict[bytes, bytes]] = {}
    for life in range(2):
        with connect() as connection:
            # The small cell comes last, since it is the one that a write buffer would hold back.
            for size in (1 << 20, 256 << 10, 10):
                key = f"{life}-{size}".encode()
                written[key] = {b"d:v": os.urandom(size)}
                connection.table(table).put(key, written[key])
        kill(HBASE)
        stack.up([HBASE])
        with connect() as connection:
            assert dict(connection.table(table).scan()) == written


def test_hbase_serves_many_connections_at_once(table: str) -> None:
    with ExitStack() as opened:
        connections = [opened.enter_context(connect()) for _ in range(50)]
        counts = [connection.table(table).counter_inc(b"row", b"d:n") for connection in connections]
    assert counts == list(range(1, 51))


def test_down_keeps_the_data(table: str, topic: str) -> None:
    with connect() as connection:
        connection.table(table).put(b"row", {b"d:v": b"kept"})
    with closing(KafkaProducer(bootstrap_servers=KAFKA.url)) as producer:
        producer.send(topic, b"kept").get(timeout=30)

    stack.down([KAFKA, HBASE])
    assert stack.status(KAFKA).pids == stack.status(HBASE).pids == {}
    stack.up([KAFKA, HBASE])

    with connect() as connection:
        assert connection.table(table).row(b"row") == {b"d:v": b"kept"}
    assert committed_values(topic) == [b"kept"]


def test_kafka_runs_transactions(topic: str) -> None:
    with closing(KafkaProducer(bootstrap_servers=KAFKA.url, transactional_id=topic)) as producer:
        producer.init_transactions()
        for value, finish in [(b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction)]:
            producer.begin_transaction()
            producer.send(topic, value).get(timeout=30)
            finish()
    # The commit's marker reaches the topic shortly after the commit returns.
    for attempt in Retrying(stop=stop_after_delay(30), wait=wait_fixed(0.1), reraise=True):
        with attempt:
            assert committed_values(topic) == [b"committed"]


def test_kafka_creates_no_topic_for_a_typo() -> None:
    with closing(KafkaProducer(bootstrap_servers=KAFKA.url, max_block_ms=2000)) as producer, pytest.raises(KafkaError):
        producer.send(f"absent_{uuid4().hex}", b"lost").get(timeout=5)
