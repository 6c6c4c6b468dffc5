"""What tasks return: results, which go to the driver, and rows set aside, which stay on the executors."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from twintide.core.cluster import Aside, Batches, Shelf
from twintide.core.kernel.run import RUN_ROWS
from twintide.core.state.objects import dump_rows, load_rows
from twintide.spark.session import explained

_RETURNED = pa.schema({"label": pa.string(), "payload": pa.binary()})
_ROWS_A_PAYLOAD = 100_000
_CACHED_BATCH = "spark.sql.inMemoryColumnarStorage.batchSize"


def collect[R](
    frame: DataFrame, work: Callable[[Batches], Iterable[R | Aside[R]]], shelf: Shelf | None = None
) -> list[R]:
    """Run `work` on each partition."""
    returned = frame.mapInArrow(partial(_returned, work), from_arrow_schema(_RETURNED))
    rows = shelf.keep(returned) if isinstance(shelf, SparkShelf) else returned.collect()
    return [pickle.loads(row.payload) for row in rows]


class SparkShelf:
    """Rows lie in Spark's cache as Arrow, and become a DataFrame only for the label that is asked for."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._kept: list[DataFrame] = []

    def keep(self, returned: DataFrame) -> list[Row]:
        """Cache what tasks return, and give their results."""
        # Spark skips cached batches by their bounds, so with one payload in each a label costs only its own rows.
        usual = self._spark.conf.get(_CACHED_BATCH)
        self._spark.conf.set(_CACHED_BATCH, "1")
        try:
            self._kept.append(returned.persist())
            return returned.where("label IS NULL").collect()
        finally:
            self._spark.conf.set(_CACHED_BATCH, str(usual))

    @contextmanager
    def frame(self, label: str, schema: pa.Schema) -> Iterator[DataFrame]:
        kept = reduce(DataFrame.union, self._kept).where(F.col("label") == label)
        tasks = self._spark.sparkContext.defaultParallelism
        rows = kept.coalesce(tasks).mapInArrow(partial(_unpacked, schema), from_arrow_schema(schema)).persist()
        try:
            with explained():
                # Spark's default of 200 would cost a small period seconds for each check that shuffles.
                self._spark.conf.set("spark.sql.shuffle.partitions", str(max(tasks, rows.count() // RUN_ROWS)))
            yield rows
        finally:
            rows.unpersist()

    def close(self) -> None:
        for frame in self._kept:
            frame.unpersist()


def _returned(work: Callable[[Batches], Iterable[object]], batches: Iterable[pa.RecordBatch]) -> Batches:
    def row(label: str | None, payload: bytes) -> pa.RecordBatch:
        return pa.RecordBatch.from_pylist([{"label": label, "payload": payload}], _RETURNED)

    for result in work(iter(batches)):
        if isinstance(result, Aside):
            for label, table in result.tables.items():
                for start in range(0, table.num_rows, _ROWS_A_PAYLOAD):
                    yield row(label, dump_rows(table.slice(start, _ROWS_A_PAYLOAD)))
            result = result.result
        yield row(None, pickle.dumps(result))


def _unpacked(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Batches:
    for batch in batches:
        for payload in batch["payload"]:
            yield from load_rows(payload.as_py()).cast(schema).to_batches()
