"""Writing to a topic. librdkafka does it, since kafka-python's producer is several times too slow for a busy feed."""

import logging
import time
from collections import deque
from functools import partial
from itertools import repeat
from threading import Event
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from twintide.collect.groups import Group
from twintide.collect.keys import Keys
from twintide.collect.meter import Meter
from twintide.core.errors import Outage, TwintideError
from twintide.core.inputs.topics import HEADER, Topics

log = logging.getLogger(__name__)
_SETTINGS = {
    "enable.idempotence": True,
    # The client never gives a record up, so it sends none twice and none out of order, however long an outage is.
    "message.timeout.ms": 0,
    "queue.buffering.max.messages": 0,
    "message.max.bytes": 1 << 20,
    "compression.type": "lz4",
    "partitioner": "murmur2_random",
    "reconnect.backoff.max.ms": 2000,
    "delivery.report.only.error": True,
    "allow.auto.create.topics": False,
    "log_level": 0,
}
_SLICE = 1000
"""So many records are handed over in one call, which keeps other threads waiting."""
_STALL_SECONDS = 5
_ONCE_SECONDS = 60


class TopicSink:
    interval = 0.1

    def __init__(self, topics: Topics, topic: str, keys: Keys | None, meter: Meter, stop: Event, *, once: bool) -> None:
        self._topics, self._topic, self._keys = topics, topic, keys
        self._meter, self._stop, self._once = meter, stop, once
        self._producer: Producer | None = None
        self._errors: deque[KafkaError] = deque(maxlen=1)

    def __str__(self) -> str:
        return f"the topic {self._topic}"

    def write(self, group: Group) -> None:
        producer = self._producer or self._connect()
        # Only a producer that has had everything confirmed is used again.
        self._producer = None
        produce: Any = partial(
            producer.produce, self._topic, headers=[(HEADER, group.header)] if group.header else None
        )
        keys = self._keys(group) if self._keys else None
        try:
            for start in range(0, len(group.values), _SLICE):
                part = slice(start, start + _SLICE)
                keyed = repeat(None) if keys is None else keys[part].to_pylist()
                deque(map(produce, group.values[part].to_pylist(), keyed, strict=False), maxlen=0)
            self._await_confirmation(producer)
        except KafkaException as error:
            self._errors.append(error.args[0])
        if self._errors:
            raise self._explain(self._errors.pop())
        self._producer = producer

    def _connect(self) -> Producer:
        self._topics.require(self._topic)
        self._topics.close()
        errors = self._errors = deque(maxlen=1)
        callbacks = {"on_delivery": lambda error, _: errors.append(error), "error_cb": lambda _: None}
        return Producer({**self._topics.native_connection(), **_SETTINGS, **callbacks})

    def _await_confirmation(self, producer: Producer) -> None:
        began = time.monotonic()
        if not producer.flush(_STALL_SECONDS):
            return
        stalled = f"Kafka at {self._topics.bootstrap} isn't confirming records."
        log.warning("%s Waiting for it.", stalled)
        self._meter.failures.inc()
        while producer.flush(0.5):
            if self._stop.is_set() or (self._once and time.monotonic() - began > _ONCE_SECONDS):
                producer.purge()
                raise Outage(f"{stalled} They will be sent again by the next run.")
        log.info("Kafka is back.")

    def _explain(self, error: KafkaError) -> TwintideError:
        said = f"Kafka at {self._topics.bootstrap} didn't take records for {self._topic}: {error.str()}."
        if error.code() in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
            return TwintideError(f"{said} Raise the topic's max.message.bytes to its default, 1048588.")
        if error.code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED):
            return TwintideError(f"{said} Let this client write to the topic.")
        return Outage(said)
