"""Asking Kafka about topics."""

import logging
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from twintide.core.errors import Outage, TwintideError
from twintide.core.state.manifest import Offsets

HEADER = "twintide.header"
"""The Kafka header that carries a CSV file's header line."""
_PARTITIONS = 4
_UNKNOWN_TOPIC = 3


@dataclass(frozen=True)
class Extent:
    """What a topic holds now."""

    topic: str
    topic_id: str
    earliest: Offsets
    latest: Offsets


class Topics:
    def __init__(self, bootstrap: Sequence[str], *, create: bool = False, timeout: float = 10) -> None:
        """With `create`, a topic that doesn't exist is made when it is required."""
        self.bootstrap = ",".join(bootstrap)
        self.connection = {"bootstrap_servers": self.bootstrap}
        """What every client of this cluster connects with, by kafka-python's names."""
        self._create = create
        self._timeouts = dict.fromkeys(("bootstrap_timeout_ms", "request_timeout_ms"), int(timeout * 1000))
        self._admin: Any = None
        self._lock = threading.Lock()
        logging.getLogger("kafka").setLevel(logging.CRITICAL)

    def native_connection(self) -> dict[str, str]:
        """The same, by librdkafka's names."""
        return {name.replace("_", "."): value for name, value in self.connection.items()}

    def identity(self, topic: str) -> str | None:
        """The topic's id, which changes when it is deleted and made again; None if there is no such topic."""
        found = self._describe(topic)
        return found and str(found["topic_id"])

    def extent(self, topic: str) -> Extent | None:
        from kafka import TopicPartition
        from kafka.admin import OffsetSpec

        if (found := self._describe(topic)) is None:
            return None
        partitions = [TopicPartition(topic, each["partition_index"]) for each in found["partitions"]]
        with self._client() as admin:
            ends = [
                admin.list_partition_offsets(dict.fromkeys(partitions, end))
                for end in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            ]
        earliest, latest = ({key.partition: at.offset for key, at in sorted(end.items())} for end in ends)
        return Extent(topic, str(found["topic_id"]), earliest, latest)

    def require(self, topic: str) -> Extent:
        from kafka.errors import TopicAlreadyExistsError

        if self._create and self.identity(topic) is None:
            with self._client() as admin, suppress(TopicAlreadyExistsError):
                admin.create_topics({topic: {"num_partitions": _PARTITIONS}}, wait_for_metadata=True)
        if extent := self.extent(topic):
            return extent
        raise TwintideError(
            f"Kafka at {self.bootstrap} has no topic {topic}. Create it, or correct the source's topic."
        )

    def brokers(self) -> list[str]:
        """The addresses that the brokers advertise, which a client uses for all but its first request."""
        with self._client() as admin:
            # `describe_cluster` would ask at one of these very addresses.
            return sorted(f"{broker.host}:{broker.port}" for broker in admin._client.cluster.brokers())

    def release(self) -> str:
        """The oldest release of Kafka that has the brokers' protocol; they don't tell their own."""
        with self._client() as admin:
            broker = admin.describe_cluster()["controller_id"]
            return ".".join(map(str, admin.get_broker_version_data(broker).broker_version))

    def settings(self, topic: str) -> dict[str, str]:
        """Empty unless this client may describe the topic's configuration."""
        from kafka.admin import ConfigResource

        with self._client() as admin:
            found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return {key: entry["value"] for key, entry in found["topic"][topic].items()}

    def close(self) -> None:
        if self._admin:
            self._admin.close()
            self._admin = None

    def _describe(self, topic: str) -> Any:
        """A connection that has died since its last use says nothing about a new one."""
        if self._admin:
            with suppress(Outage):
                return self._describe_once(topic)
        return self._describe_once(topic)

    def _describe_once(self, topic: str) -> Any:
        from kafka.errors import for_code

        with self._client() as admin:
            (found,) = admin.describe_topics([topic])
            if found["error_code"] not in (0, _UNKNOWN_TOPIC):
                raise for_code(found["error_code"])(topic)
        return None if found["error_code"] else found

    @contextmanager
    def _client(self) -> Iterator[Any]:
        from kafka import KafkaAdminClient
        from kafka.errors import BrokerResponseError, KafkaError

        with self._lock:
            try:
                if self._admin is None:
                    self._require_listener()
                    self._admin = KafkaAdminClient(**self.connection, **self._timeouts)
                yield self._admin
            except (KafkaError, OSError) as error:
                self.close()
                kind = TwintideError if isinstance(error, BrokerResponseError) and not error.retriable else Outage
                raise kind(f"Kafka at {self.bootstrap} failed a request: {str(error).rstrip('.')}.") from error

    def _require_listener(self) -> None:
        """The client would keep trying a closed port until its time-out."""
        if not any(map(listens, self.bootstrap.split(","))):
            raise Outage(
                f"Kafka doesn't answer at {self.bootstrap}. "
                "Start it with `twintide stack up`, or correct kafka.bootstrap in the profile."
            )


def listens(server: str) -> bool:
    host, _, port = server.rpartition(":")
    with suppress(OSError), socket.create_connection((host, int(port)), timeout=5):
        return True
    return False
