"""Producing a file's records to a topic."""

import random
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import cycle
from typing import Any

import pyarrow as pa

from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import HEADER, Topics
from twintide.core.state.objects import now

_IN_FLIGHT = 20_000


def send(topics: Topics, topic: str, tables: Iterable[pa.Table]) -> Iterator[int]:
    """Send records in bounded groups, and yield each group's size once the broker has confirmed all of it.

    A group goes to one partition, stamped later than the one before, so that the file's order decides which of two
    records with one id came first.
    """
    from kafka import KafkaProducer
    from kafka.errors import KafkaError

    partitions = list(topics.require(topic).earliest)
    random.shuffle(partitions)
    settings = {"enable_idempotence": True, "acks": "all", "batch_size": 256 << 10, "linger_ms": 20}
    confirmed = stamp = 0
    groups = (group for table in tables for group in table.to_batches(_IN_FLIGHT) if group.num_rows)
    with closing(KafkaProducer(**topics.connection, **settings)) as producer:
        for group, partition in zip(groups, cycle(partitions)):
            stamp = max(now(), stamp + 1)
            header = group["header"][0].as_py()
            place = {"partition": partition, "timestamp_ms": stamp, "headers": [(HEADER, header)] if header else []}
            futures: list[Any] = []
            refusal = None
            try:
                futures.extend(producer.send(topic, value, **place) for value in group["value"].to_pylist())
            except KafkaError as error:
                refusal = error
            producer.flush()
            failures = [(n, future.exception) for n, future in enumerate(futures) if not future.succeeded()]
            confirmed += len(futures) - len(failures)
            for n, why in failures or ([(len(futures), refusal)] if refusal else []):
                line = f"{group['origin'][n].as_py()}:{group['position'][n].as_py()}"
                raise TwintideError(f"{line}: Kafka didn't take this record, and has confirmed {confirmed:,}. {why}")
            yield group.num_rows
