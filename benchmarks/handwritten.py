"""The hand-written peer: a Structured Streaming query for each view, writing to HBase through happybase.

Where there is a choice, it takes the faster way: a row is one JSON cell that the JVM encodes, state stays on the
heap, and there is neither a watermark nor a check for duplicates.
"""

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from uuid import uuid4

import duckdb
import happybase
import pyarrow as pa
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from benchmarks.workload import KEYS, Consume, check_rows, kafka_session
from twintide.infra.services.hbase import HBASE
from twintide.infra.services.kafka import KAFKA

_CELL = b"d:row"
_FAMILIES = {"d": {"max_versions": 1, "block_cache_enabled": True, "bloom_filter_type": "ROW"}}
_HLL_DEVIATION = 0.05
_BATCH_EVENTS = 4_000_000
_SCHEMA = """
    event_id bigint, ts timestamp, msisdn string, kind string, province string,
    cell_id int, bytes bigint, latency_ms int, ip string
"""
_QUERIES = {
    "by_minute": """
        SELECT date_trunc('minute', ts) AS minute, province, kind, count(*) AS events, sum(bytes) AS bytes,
               min(latency_ms) AS min_latency, max(latency_ms) AS max_latency, avg(latency_ms) AS avg_latency
        FROM signals GROUP BY ALL
    """,
    "by_cell": """
        SELECT date_trunc('hour', ts) AS hour, cell_id, count(*) AS events, sum(bytes) AS bytes
        FROM signals GROUP BY ALL
    """,
    "subscribers": """
        SELECT msisdn, max(ts) AS last_seen,
               max_by(cell_id, ts) AS cell_id, max_by(kind, ts) AS kind, max_by(ip, ts) AS ip
        FROM signals GROUP BY ALL
    """,
    # A stream can't count distinct values exactly.
    "by_day": f"""
        SELECT to_date(ts) AS day, province, count(*) AS events,
               approx_count_distinct(msisdn, {_HLL_DEVIATION}) AS subscribers
        FROM signals GROUP BY ALL
    """,
}
_TUNING = {
    "spark.driver.memory": "4g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.streaming.noDataMicroBatches.enabled": "false",
}


@contextmanager
def engine() -> Iterator[Consume]:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    with kafka_session("handwritten", _TUNING) as spark:
        yield partial(_consume, spark)


def _consume(spark: SparkSession, topic: str, expected: Mapping[str, pa.Table]) -> float:
    prefix = f"bench_{uuid4().hex[:8]}"
    with ExitStack() as stack:
        for view in _QUERIES:
            with _connect(prefix) as hbase:
                hbase.create_table(view, _FAMILIES)
            stack.callback(_drop, prefix, view)
        checkpoints = stack.enter_context(TemporaryDirectory())
        _signals(spark, topic).createOrReplaceTempView("signals")
        started = time.perf_counter()
        queries = [
            spark.sql(sql)
            .writeStream.outputMode("update")
            .option("checkpointLocation", f"{checkpoints}/{view}")
            .foreachBatch(partial(_write_batch, prefix, view))
            .trigger(availableNow=True)
            .start()
            for view, sql in _QUERIES.items()
        ]
        for query in queries:
            query.awaitTermination()
        seconds = time.perf_counter() - started
        _check(prefix, expected)
    return seconds


def _check(prefix: str, expected: Mapping[str, pa.Table]) -> None:
    """Raise unless the tables hold the oracle's rows. Only the HyperLogLog count may be off."""
    with _connect(prefix) as hbase, duckdb.connect() as db:
        for view, right in expected.items():
            cells = [row[_CELL].decode() for _, row in hbase.table(view).scan(batch_size=5000)]
            relation = db.from_arrow(right)
            structure = json.dumps(dict(zip(relation.columns, map(str, relation.types), strict=True)))
            db.register("cells", pa.table({"cell": pa.array(cells, pa.string())}))
            rows = db.sql("SELECT unnest(json_transform(cell, ?)) FROM cells", params=[structure]).to_arrow_table()
            check_rows(view, rows, right, {"subscribers": 4 * _HLL_DEVIATION})


def _drop(prefix: str, view: str) -> None:
    with _connect(prefix) as hbase:
        hbase.delete_table(view, disable=True)


def _signals(spark: SparkSession, topic: str) -> DataFrame:
    records = (
        spark.readStream.format("kafka")
        .options(subscribe=topic, startingOffsets="earliest", maxOffsetsPerTrigger=_BATCH_EVENTS)
        .option("kafka.bootstrap.servers", KAFKA.url)
        .option("kafka.max.poll.records", 10_000)
        .load()
    )
    return records.select(F.from_json(F.col("value").cast("string"), _SCHEMA).alias("event")).select("event.*")


def _write_batch(prefix: str, view: str, changed: DataFrame, _batch_id: int) -> None:
    rows = changed.select(F.concat_ws("|", *KEYS[view]), F.to_json(F.struct("*")))
    rows.foreachPartition(partial(_put, prefix, view))


def _put(prefix: str, view: str, rows: Iterable[Row]) -> None:
    with _connect(prefix) as hbase, hbase.table(view).batch(batch_size=5000) as batch:
        for key, value in rows:
            batch.put(key.encode(), {_CELL: value.encode()})


def _connect(prefix: str) -> "closing[happybase.Connection]":
    host, _, port = HBASE.url.rpartition(":")
    return closing(happybase.Connection(host, int(port), timeout=120_000, table_prefix=prefix))
