"""Spark's Kafka source, set up and read the same way for the stream and for sealing."""

import json
from collections.abc import Callable, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from twintide.core.cluster import Batches, Records
from twintide.core.inputs.topics import HEADER, Extent
from twintide.core.kernel.metadata import header
from twintide.core.kernel.parser import RECORDS
from twintide.core.kernel.run import chunks
from twintide.core.state.manifest import Offsets
from twintide.core.state.parts import Range

# Each column costs the JVM time for each record, so Python adds those that are the same for all.
COLUMNS = ("value", "partition", "offset", "timestamp", "key", "headers")
_ARROW = "spark.sql.execution.arrow"
_SMALL_BYTES = 32 << 10
_LARGE = "This record needs smaller batches."


class Batching:
    """How many of Kafka's records cross from the JVM to Python at a time.

    Under a limit in bytes, Spark measures its batch after each row, which nearly doubles its work. So batches go
    by count for as long as all records are small. At the first large one, the work starts again under a limit.
    """

    def __init__(self) -> None:
        self._small = True

    def run[R](self, rows: DataFrame, work: Callable[[DataFrame], R]) -> R:
        if self._small:
            self._limit(rows, 8000, 2**31 - 1)
            size = "coalesce(length(value), 0) + coalesce(length(key), 0)"
            try:
                return work(rows.where(f"{size} <= {_SMALL_BYTES} OR boolean(raise_error('{_LARGE}'))"))
            except (PySparkException, Py4JError) as error:
                if f"] {_LARGE}" not in str(error) and f"Exception: {_LARGE}" not in str(error):
                    raise
                self._small = False
        # Spark 3.5 knows no limit in bytes.
        self._limit(rows, 250 if rows.sparkSession.version < "4" else 8000, 16 << 20)
        return work(rows)

    def _limit(self, rows: DataFrame, count: int, size: int) -> None:
        rows.sparkSession.conf.set(f"{_ARROW}.maxRecordsPerBatch", count)
        rows.sparkSession.conf.set(f"{_ARROW}.maxBytesPerBatch", size)


def options(bootstrap: str) -> dict[str, str]:
    return {
        "includeHeaders": "true",
        "kafka.bootstrap.servers": bootstrap,
        "kafka.isolation.level": "read_committed",
        "kafka.allow.auto.create.topics": "false",
        # Each dead connection costs this long, one after another.
        "kafka.request.timeout.ms": "10000",
        "kafka.default.api.timeout.ms": "15000",
        "kafka.max.poll.records": "4000",
        "kafka.max.partition.fetch.bytes": str(8 << 20),
        "kafka.receive.buffer.bytes": "-1",
        # A consumer asks ahead for records that don't exist yet, and its next seek waits for that reply.
        "kafka.fetch.max.wait.ms": "20",
    }


def offsets_option(topic: str, offsets: Offsets) -> str:
    return json.dumps({topic: offsets})


def range_options(offsets: Range, extent: Extent) -> dict[str, str] | None:
    """Options that read what is left of a range; None if nothing is."""
    end = {part: min(offset, extent.latest[part]) for part, offset in offsets.end.items()}
    start = {part: max(offsets.start.get(part, 0), extent.earliest[part]) for part in end}
    if not (left := [part for part in end if start[part] < end[part]]):
        return None
    return {
        "assign": json.dumps({offsets.topic: left}),
        "startingOffsets": offsets_option(offsets.topic, {part: start[part] for part in left}),
        "endingOffsets": offsets_option(offsets.topic, {part: end[part] for part in left}),
        # What goes missing during the read shows in the count.
        "failOnDataLoss": "false",
    }


def records(topics: Mapping[str, str], batches: Batches) -> Records:
    """Spark's rows as each source's records. With several sources, a `source` column numbers them."""
    for chunk in chunks(batches):
        for number, (source, topic) in enumerate(topics.items()):
            rows = chunk.filter(pc.equal(chunk["source"], number)) if len(topics) > 1 else chunk
            if count := rows.num_rows:
                value, part, position, stamp, key, headers = (rows[name] for name in COLUMNS)
                columns = [value, header(headers, HEADER), pa.repeat(topic, count), part, position, stamp]
                table = pa.table(columns, names=RECORDS.names).cast(RECORDS)
                yield source, table.append_column("key", key).append_column("headers", headers)
