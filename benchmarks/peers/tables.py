"""The Spark peers' HBase tables: one for each view and layer, with a row for each key and one JSON cell in it."""

import json
from collections.abc import Iterable
from contextlib import closing
from functools import cache

import duckdb
import happybase
import pyarrow as pa

from twintide.infra.service import LOOPBACK
from twintide.infra.services.hbase import THRIFT_PORT

CELL = b"d:row"
FAMILIES = {"d": {"max_versions": 1, "block_cache_enabled": True, "bloom_filter_type": "ROW"}}


def connect() -> happybase.Connection:
    return happybase.Connection(LOOPBACK, THRIFT_PORT, timeout=120_000)


@cache
def kept_connection(_owner: str) -> happybase.Connection:
    return connect()


def put(table: str, rows: Iterable[tuple[str, str]]) -> None:
    with closing(connect()) as hbase, hbase.table(table).batch(batch_size=5000) as batch:
        for key, value in rows:
            batch.put(key.encode(), {CELL: value.encode()})


def scan(table: str, like: pa.Table) -> pa.Table:
    """All rows, with the columns of another table."""
    with closing(connect()) as hbase, duckdb.connect() as db:
        cells = [row[CELL].decode() for _, row in hbase.table(table).scan(batch_size=5000)]
        relation = db.from_arrow(like)
        structure = json.dumps(dict(zip(relation.columns, map(str, relation.types), strict=True)))
        db.register("cells", pa.table({"cell": pa.array(cells, pa.string())}))
        return db.sql("SELECT unnest(json_transform(cell, ?)) FROM cells", params=[structure]).to_arrow_table()
