"""Sending records at a steady rate with a ledger of what became of each, and reading them back."""

import threading
from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from tests.chaos.processes import until
from tests.chaos.workload import PARTITIONS, records

_TICK_SECONDS = 0.05
# Without idempotence and with little patience, faults leave copies in the log, and sends whose outcome is unknown.
_SETTINGS = {
    "acks": "all",
    "enable_idempotence": False,
    "request_timeout_ms": 3000,
    "delivery_timeout_ms": 6000,
    "max_block_ms": 1000,
    "reconnect_backoff_max_ms": 500,
}


class Producer:
    def __init__(self, bootstrap, topic, seed, rate):
        self._bootstrap, self._topic, self._records, self._rate = bootstrap, topic, records(seed), rate
        self.serial = 0
        """That of the last record that was sent."""
        self.confirmed = {}
        """Records by (partition, offset)."""
        self._sent = []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    @property
    def unknown(self):
        return set(self._sent) - set(self.confirmed.values())

    def close(self):
        self._done.set()
        self._thread.join()

    def _send(self):
        producer = KafkaProducer(bootstrap_servers=self._bootstrap, **_SETTINGS)
        while not self._done.wait(_TICK_SECONDS):
            for _ in range(round(self._rate * _TICK_SECONDS)):
                partition, record = next(self._records)
                self._sent.append(record)
                self.serial += 1
                try:
                    producer.send(self._topic, record, partition=partition).add_callback(self._confirm, record)
                except KafkaError:
                    break
        producer.close(timeout=60)

    def _confirm(self, record, place):
        self.confirmed[place.partition, place.offset] = record


def read_log(bootstrap, topic):
    """Each partition's records. An offset is an index."""
    partitions = [TopicPartition(topic, number) for number in range(PARTITIONS)]
    log = {each.partition: [] for each in partitions}
    with closing(KafkaConsumer(bootstrap_servers=bootstrap, max_poll_records=10_000)) as consumer:
        consumer.assign(partitions)
        consumer.seek_to_beginning()
        ends = consumer.end_offsets(partitions)

        def read_on():
            for partition, found in consumer.poll(timeout_ms=200).items():
                assert found[0].offset == len(log[partition.partition])
                log[partition.partition] += [each.value for each in found]
            return all(len(log[each.partition]) >= end for each, end in ends.items())

        until(read_on, "the topic to be read back")
    return log
