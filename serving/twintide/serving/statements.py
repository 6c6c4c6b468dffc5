"""Running the reader's own SQL over Arrow tables.

Over few rows, nearly all of a query's time goes into parsing, binding and optimizing it. When such a query comes
a second time, it is prepared over tables whose rows are exchanged. DuckDB keeps that plan only with its optimizer off.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import pyarrow as pa

from twintide.core.engine import Connection, connect, cursor

Tables = Mapping[str, pa.Table]

_FEW_ROWS = 10_000
_MOST_STATEMENTS = 128
_MOST_IDLE = 4
_MOST_CHARACTERS = 1 << 15


@cache
def _plain_engine(zone: str) -> Connection:
    return connect(zone or "UTC", threads=1, optimize=False)


def select(zone: str, sql: str, tables: Tables) -> pa.Table:
    """The SQL must not depend on the clock, nor need the optimizer to choose its joins."""
    return _run(zone, sql, tables, lambda db, call: db.sql(call).to_arrow_table())


def select_tuples(zone: str, sql: str, tables: Tables) -> list[tuple[Any, ...]]:
    """A few rows come half a millisecond sooner this way than in Arrow."""
    return _run(zone, sql, tables, lambda db, call: db.execute(call).fetchall())


class _Slot:
    """A table for DuckDB, whose rows can change while its schema stays."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.rows: pa.Table = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.rows.__arrow_c_stream__(requested_schema)


class _Statement:
    def __init__(self, zone: str, sql: str, tables: Tables) -> None:
        self.db = _plain_engine(zone).cursor()
        self.slots = {name: _Slot(table.schema) for name, table in tables.items()}
        for name, slot in self.slots.items():
            self.db.register(name, slot)
        self.db.execute(f"PREPARE statement AS {sql}")
        (self.call,) = self.db.extract_statements("EXECUTE statement")


@dataclass
class _Pool:
    seen: bool = False
    idle: list[_Statement] = field(default_factory=list)


@lru_cache(maxsize=_MOST_STATEMENTS)
def _pool(_zone: str, _sql: str, _schemas: tuple[tuple[str, bytes], ...]) -> _Pool:
    return _Pool()


def _run[T](zone: str, sql: str, tables: Tables, fetch: Callable[[Connection, Any], T]) -> T:
    pool = _Pool()
    if sum(table.num_rows for table in tables.values()) <= _FEW_ROWS and len(sql) <= _MOST_CHARACTERS:
        pool = _pool(zone, sql, tuple((name, rows.schema.serialize().to_pybytes()) for name, rows in tables.items()))
    if not pool.seen:
        pool.seen = True
        with cursor(zone) as db:
            for name, rows in tables.items():
                db.register(name, rows)
            return fetch(db, sql)
    # A statement serves one thread at a time, and one that fails isn't used again.
    try:
        statement = pool.idle.pop()
    except IndexError:
        statement = _Statement(zone, sql, tables)
    for name, slot in statement.slots.items():
        slot.rows = tables[name]
    result = fetch(statement.db, statement.call)
    for slot in statement.slots.values():
        slot.rows = None
    if len(pool.idle) < _MOST_IDLE:
        pool.idle.append(statement)
    return result
