"""DuckDB as every layer sets it up, so that SQL has one meaning everywhere."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

Connection = duckdb.DuckDBPyConnection
INSTANT = "TIMESTAMP WITH TIME ZONE"
PERIOD = "__period"
"""The column of events and state rows that holds their period, as the epoch second of its start."""
WALL_CLOCK = "__wall"
"""The column of events that holds their time in the project's zone, so that no view computes it again."""

# Plain DuckDB puts the repeated hour of a clock change into one bucket, and cuts `time_bucket` at UTC midnight.
# Buckets up to an hour step back from the instant; wider ones start when the wall clock first shows their time.
_MACROS = """
    CREATE MACRO __step_back(instant, wall, start) AS
        make_timestamptz(epoch_us(instant) - epoch_us(wall) + epoch_us(start));
    CREATE MACRO __first_shown(wall) AS
        least(wall::timestamptz, (wall - INTERVAL 1 MICROSECOND)::timestamptz + INTERVAL 1 MICROSECOND);
    CREATE MACRO __date_trunc(unit, instant, wall) AS CASE
        WHEN NOT isfinite(instant) THEN instant
        WHEN hour(system.main.date_trunc(unit, TIMESTAMP '2000-01-01 01:00')) = 1
        THEN __step_back(instant, wall, system.main.date_trunc(unit, wall))
        ELSE __first_shown(system.main.date_trunc(unit, wall)) END;
    CREATE MACRO __time_bucket(width, instant, wall) AS CASE
        WHEN NOT isfinite(instant) THEN instant
        WHEN width::interval <= INTERVAL 1 HOUR
        THEN __step_back(instant, wall, system.main.time_bucket(width::interval, wall))
        ELSE __first_shown(system.main.time_bucket(width::interval, wall)) END;
    CREATE MACRO time_bucket
        (width, t TIMESTAMPTZ) AS __time_bucket(width, t, t::timestamp),
        (width, t TIMESTAMP) AS system.main.time_bucket(width::interval, t),
        (width, t DATE) AS system.main.time_bucket(width::interval, t),
        (width, t, origin) AS system.main.time_bucket(width::interval, t, origin);
""" + "".join(
    f"""
    CREATE MACRO {name}
        (unit, t TIMESTAMPTZ) AS __date_trunc(unit, t, t::timestamp),
        (unit, t TIMESTAMP) AS system.main.date_trunc(unit, t),
        (unit, t DATE) AS system.main.date_trunc(unit, t),
        (unit, t INTERVAL) AS system.main.date_trunc(unit, t);
    """
    for name in ("date_trunc", "datetrunc")
)


def connect(zone: str, *, threads: int | None = None, files: bool = False) -> Connection:
    """A database whose settings are locked. Only with `files` can its SQL reach outside the process."""
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    db = duckdb.connect(config={**config, "temp_directory": "", **({"threads": threads} if threads else {})})
    db.execute(
        f"SET GLOBAL timezone = {literal(zone)}; SET GLOBAL calendar = 'gregorian'; SET enable_progress_bar = false;"
        f"{_MACROS} {'' if files else 'SET enable_external_access = false;'} SET lock_configuration = true"
    )
    return db


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def listed(items: Iterable[str]) -> str:
    return ", ".join(items)


def run(db: Connection, sql: str, **tables: pa.Table) -> pa.Table:
    """The result of SQL that reads Arrow tables by the names given."""
    with showing(db, **tables):
        return db.sql(sql).to_arrow_table()


@contextmanager
def showing(db: Connection, /, **tables: pa.Table) -> Iterator[None]:
    """Let the connection's SQL read Arrow tables, and release them afterwards."""
    for name, table in tables.items():
        db.register(name, table)
    try:
        yield
    finally:
        for name in tables:
            db.unregister(name)


def describe(db: Connection, sql: str) -> list[tuple[str, str]]:
    """The names and types of a query's columns, without running it."""
    relation = db.sql(sql)
    return list(zip(relation.columns, map(str, relation.types), strict=True))


def cause(error: Exception) -> str:
    """DuckDB's message on one line, without its kind and its copy of the SQL."""
    message = str(error).split("\nLINE ")[0].split("\tCandidate functions")[0].split("Error: ", 1)[-1]
    return " ".join(message.split())[:500]
