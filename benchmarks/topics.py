"""Topics on the stack's Kafka, and a producer that leaves the cores to the engines."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import cycle, islice
from uuid import uuid4

import confluent_kafka
from kafka import KafkaAdminClient

from twintide.infra.services.kafka import KAFKA

PARTITIONS = 4
_TICK_SECONDS = 0.01


@contextmanager
def new_topic(lines: Iterable[bytes] = ()) -> Iterator[str]:
    topic = f"bench-{uuid4().hex[:8]}"
    with closing(KafkaAdminClient(bootstrap_servers=KAFKA.url)) as admin:
        admin.create_topics({topic: {"num_partitions": PARTITIONS, "replication_factor": 1}}, wait_for_metadata=True)
        try:
            Producer(topic).send_all(lines)
            yield topic
        finally:
            admin.delete_topics([topic])


class Producer:
    """Deals lines out to the partitions in turn."""

    def __init__(self, topic: str) -> None:
        settings = {"compression.type": "lz4", "linger.ms": 10, "enable.idempotence": True, "log_level": 3}
        self._client = confluent_kafka.Producer({"bootstrap.servers": KAFKA.url, **settings})
        self._topic, self._partitions = topic, cycle(range(PARTITIONS))

    def send(self, lines: Iterable[bytes]) -> int:
        produce, topic, count = self._client.produce, self._topic, 0
        for count, (line, partition) in enumerate(zip(lines, self._partitions, strict=False), 1):  # noqa: B007
            produce(topic, line, None, partition)
        self._client.poll(0)
        return count

    def send_in_order(self, line: bytes) -> None:
        self._client.produce(self._topic, line, None, 0)

    def send_all(self, lines: Iterable[bytes]) -> None:
        lines = iter(lines)
        while self.send(islice(lines, 50_000)):
            self._client.flush()

    def ticks(self, lines: Iterator[bytes], rate: int, seconds: float) -> Iterator[float]:
        """Send `rate * seconds` lines at an even pace. After each few, yield the time at which they were due."""
        started, sent = time.perf_counter(), 0
        for tick in range(1, round(seconds / _TICK_SECONDS) + 1):
            due = started + tick * _TICK_SECONDS
            time.sleep(max(0, due - time.perf_counter()))
            sent += self.send(islice(lines, round(tick * _TICK_SECONDS * rate) - sent))
            yield due
        self._client.flush()
