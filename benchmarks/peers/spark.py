"""The peers on plain Spark, which write to HBase through happybase.

Where there is a choice, they take the faster way: the JVM encodes each row, state stays on the heap, and the stream
has neither a watermark nor a check for duplicates.
"""

import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from threading import Event
from typing import Any, Self
from uuid import uuid4

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming import DataStreamWriter
from sqlglot import exp

from benchmarks.peers import tables
from benchmarks.workload import ZONE, Workload, oracle, parsed
from twintide.infra.jars import fetch
from twintide.infra.service import LOOPBACK
from twintide.infra.services.kafka import KAFKA

_HLL_DEVIATION = 0.05
_BATCH_EVENTS = 4_000_000
_TUNING = {
    "spark.driver.memory": "4g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.streaming.noDataMicroBatches.enabled": "false",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.session.timeZone": ZONE,
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}


def session() -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable)
    connector = {"spark.driver.extraClassPath": os.pathsep.join(map(str, fetch("spark-kafka-4.3_2.13")))}
    return SparkSession.builder.master("local[2]").config(map=_TUNING | connector).getOrCreate()


class HandWritten:
    """A Structured Streaming query for each view, and a Spark SQL job over Parquet files of raw records."""

    def __init__(self, workload: Workload, topic: str | None, *, discard: bool = False) -> None:
        """Without a topic, the stream reads the workload's files. With `discard`, it stores nothing."""
        self.workload, self._topic, self._discard = workload, topic, discard
        self._prefix, self._folder = f"bench_{uuid4().hex[:8]}", Path(mkdtemp(prefix="peer-bench-"))

    def __enter__(self) -> Self:
        self._create("speed")
        return self

    def __exit__(self, *error: object) -> None:
        def drop(table: bytes) -> None:
            with closing(tables.connect()) as hbase:
                hbase.delete_table(table, disable=True)

        with closing(tables.connect()) as hbase, ThreadPoolExecutor(8) as pool:
            list(pool.map(drop, (name for name in hbase.tables() if name.startswith(self._prefix.encode()))))
        shutil.rmtree(self._folder)

    def table(self, layer: str, view: str) -> str:
        """Its row keys are the view's keys as text, with | between them."""
        return f"{self._prefix}_{layer}_{view}"

    def consume(self, spark: SparkSession) -> None:
        for query in [writer.trigger(availableNow=True).start() for writer in self._writers(spark)]:
            query.awaitTermination()

    def follow(self, spark: SparkSession, stop: Event) -> None:
        queries = [writer.start() for writer in self._writers(spark)]
        stop.wait()
        for query in queries:
            query.processAllAvailable()
            query.stop()

    def archive(self, spark: SparkSession) -> None:
        """What `recompute` needs."""
        self._create("batch")
        lines = spark.read.text(list(map(str, self.workload.files)))
        lines.write.parquet(str(self._folder / "archive"), compression="zstd")

    def recompute(self, spark: SparkSession) -> None:
        events = self._events(spark.read.parquet(str(self._folder / "archive")))
        self._each_view(events.dropDuplicates([next(iter(self.workload.columns))]), "batch")

    def row(self, view: str, key: dict[str, Any]) -> dict[str, Any] | None:
        row = "|".join(str(key[name]) for name in key)
        cells = tables.kept_connection(self._prefix).table(self.table("speed", view)).row(row.encode())
        return json.loads(cells[tables.CELL]) if cells else None

    def check(self, workload: Workload, layer: str = "speed") -> None:
        """Only the stream's distinct counts may be off."""
        for view, sql in workload.views.items():
            rough = [each.alias for each in parsed(sql).selects if each.find(exp.Distinct) and layer == "speed"]
            rows = tables.scan(self.table(layer, view), oracle(workload)[view])
            workload.check(view, rows, dict.fromkeys(rough, 6 * _HLL_DEVIATION))

    def _create(self, layer: str) -> None:
        def create(view: str) -> None:
            with closing(tables.connect()) as hbase:
                hbase.create_table(self.table(layer, view), tables.FAMILIES)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(create, () if self._discard else self.workload.views))

    def _writers(self, spark: SparkSession) -> list[DataStreamWriter]:
        self._events(self._records(spark)).createOrReplaceTempView(self.workload.source)
        writers = []
        for view, sql in self.workload.views.items():
            writer = self._checkpointed(spark.sql(_dialect(sql, "speed")), view).outputMode("update")
            write = partial(self._write, "speed", view)
            writers.append(writer.format("noop") if self._discard else writer.foreachBatch(write))
        return writers

    def _checkpointed(self, frame: DataFrame, name: str) -> DataStreamWriter:
        return frame.writeStream.option("checkpointLocation", str(self._folder / name))

    def _records(self, spark: SparkSession) -> DataFrame:
        if self._topic is None:
            return spark.readStream.text(str(self.workload.files[0].parent))
        return (
            spark.readStream.format("kafka")
            .options(subscribe=self._topic, startingOffsets="earliest", maxOffsetsPerTrigger=_BATCH_EVENTS)
            .option("kafka.bootstrap.servers", KAFKA.url)
            .option("kafka.max.poll.records", 10_000)
            .option("kafka.fetch.max.wait.ms", 20)
            .load()
        )

    def _events(self, records: DataFrame) -> DataFrame:
        """Only the columns that something uses."""
        columns, used = self.workload.columns, set(re.findall(r"\w+", " ".join(self.workload.views.values())))
        schema = ", ".join(f"{name} {kind.replace('varchar', 'string')}" for name, kind in columns.items())
        parse = F.from_json if self.workload.format == "json" else F.from_csv
        events = records.select(parse(F.col("value").cast("string"), schema).alias("event"))
        return events.select(*(f"event.{name}" for n, name in enumerate(columns) if name in used or not n))

    def _each_view(self, events: DataFrame, layer: str) -> None:
        events.persist().createOrReplaceTempView(self.workload.source)
        for view, sql in self.workload.views.items():
            self._write(layer, view, events.sparkSession.sql(_dialect(sql, layer)))
        events.unpersist()

    def _write(self, layer: str, view: str, rows: DataFrame, _batch: int = 0) -> None:
        keyed = rows.select(F.concat_ws("|", *self.workload.keys(view)), F.to_json(F.struct("*")))
        keyed.foreachPartition(partial(tables.put, self.table(layer, view)))


class Tuned(HandWritten):
    """One query, which parses each micro-batch once, caches it, and runs every view on that.

    It puts a micro-batch's rows over the old ones and merges nothing, which spares it a get for each key. So it is
    right only where one micro-batch has all the events, as in the measure of throughput.
    """

    def _writers(self, spark: SparkSession) -> list[DataStreamWriter]:
        def on_batch(records: DataFrame, _batch: int) -> None:
            self._each_view(self._events(records), "speed")

        return [self._checkpointed(self._records(spark), "all").foreachBatch(on_batch)]


def _dialect(sql: str, layer: str) -> str:
    if layer == "speed":
        # A stream can't count distinct values exactly.
        sql = re.sub(r"count\(DISTINCT (\w+)\)", rf"approx_count_distinct(\1, {_HLL_DEVIATION})", sql)
    return sql.replace("arg_max", "max_by")
