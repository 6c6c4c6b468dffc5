"""Spark's Kafka source, set up the same way for the stream and for sealing."""

import json

from twintide.core.inputs.topics import HEADER
from twintide.core.state.manifest import Offsets

_HEADER = f"try_element_at(filter(headers, h -> h.key = '{HEADER}'), -1).value"


def options(bootstrap: str) -> dict[str, str]:
    return {
        "kafka.bootstrap.servers": bootstrap,
        "kafka.isolation.level": "read_committed",
        "kafka.allow.auto.create.topics": "false",
        "kafka.max.poll.records": "20000",
        "kafka.max.partition.fetch.bytes": str(4 << 20),
        "kafka.receive.buffer.bytes": "-1",
        # A consumer asks ahead for records that don't exist yet, and its next seek waits for that reply.
        "kafka.fetch.max.wait.ms": "20",
    }


def offsets_option(topic: str, offsets: Offsets) -> str:
    return json.dumps({topic: offsets})


def record_columns(*, headers: bool) -> list[str]:
    """Expressions that give the source's rows the columns of a raw record."""
    header = _HEADER if headers else "CAST(NULL AS BINARY)"
    return [
        "value",
        f"{header} AS header",
        "topic AS origin",
        "partition AS part",
        "offset AS position",
        "timestamp AS stamp",
    ]
