"""DuckDB as every layer sets it up, so that SQL has one meaning everywhere."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa

Connection = duckdb.DuckDBPyConnection
ANY_ZONE = ""
"""For work that has no instants in it."""
INSTANT = "TIMESTAMP WITH TIME ZONE"
NUMBER = re.compile(r"DOUBLE|FLOAT|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\([\d, ]*\)")
UNSTORABLE = re.compile(r"\b(UHUGEINT|BIGNUM|BIT|ENUM|UNION|VARIANT|GEOMETRY|TIME WITH TIME ZONE|TUPLE)\b|\"NULL\"")
"""Types that don't come back from Arrow as they went in."""
PERIOD = "__period"
"""The column of events and state rows that holds their period, as the epoch second of its start."""
WALL_CLOCK = "__wall"
"""The column of events that holds their time in the project's zone, so that no view computes it again."""

# Plain DuckDB puts the repeated hour of a clock change into one bucket, and cuts `time_bucket` at UTC midnight.
# Buckets up to an hour step back from the instant; wider ones start when the wall clock first shows their time.
_FIRST_SHOWN = """
    CREATE MACRO __first_shown(wall) AS
        least(wall::timestamptz, (wall - INTERVAL 1 MICROSECOND)::timestamptz + INTERVAL 1 MICROSECOND);
"""
_STEP_BACK = "make_timestamptz(epoch_us(instant) - epoch_us(wall) + epoch_us(start))"
# Where the clock moves by part of an hour, stepping back can cross the change. Only such zones pay for the check.
_CHECKED_STEP_BACK = f"CASE WHEN {_STEP_BACK}::timestamp = start THEN {_STEP_BACK} ELSE __first_shown(start) END"
_BUCKETS = """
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
"""
# One macro for all types, since DuckDB can't choose between overloads when the argument is an aggregate.
_ZONED = f"""CASE WHEN typeof(t) = '{INSTANT}'
    THEN cast_to_type({{own}}(size, t::timestamptz, t::timestamp), {{plain}}) ELSE {{plain}} END"""
_DATE_TRUNC = _ZONED.format(own="__date_trunc", plain="system.main.date_trunc(size, t)")
_TIME_BUCKET = _ZONED.format(own="__time_bucket", plain="system.main.time_bucket(size::interval, t)")
_OVERRIDES = f"""
    CREATE MACRO date_trunc(size, t) AS {_DATE_TRUNC};
    CREATE MACRO datetrunc(size, t) AS {_DATE_TRUNC};
    CREATE MACRO time_bucket
        (size, t) AS {_TIME_BUCKET},
        (size, t, origin) AS system.main.time_bucket(size::interval, t, origin);
"""


@cache
def _macros(zone: str) -> str:
    seasons = (datetime(year, month, 1, tzinfo=UTC) for year in range(1970, 2040) for month in (1, 7))
    uneven = len({each.astimezone(ZoneInfo(zone)).minute for each in seasons}) > 1
    step_back = _CHECKED_STEP_BACK if uneven else _STEP_BACK
    return f"{_FIRST_SHOWN} CREATE MACRO __step_back(instant, wall, start) AS {step_back}; {_BUCKETS} {_OVERRIDES}"


def connect(zone: str, *, threads: int | None = None, files: bool = False, optimize: bool = True) -> Connection:
    """A database whose settings are locked. Only with `files` can its SQL reach outside the process."""
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    config["enable_optimizer"] = optimize
    db = duckdb.connect(config={**config, "temp_directory": "", **({"threads": threads} if threads else {})})
    db.execute(
        f"SET GLOBAL timezone = {literal(zone)}; SET GLOBAL calendar = 'gregorian'; SET enable_progress_bar = false;"
        f"{_macros(zone)} {'' if files else 'SET enable_external_access = false;'} SET lock_configuration = true"
    )
    return db


_shared: dict[tuple[str, int | None], Connection] = {}


def cursor(zone: str = ANY_ZONE, *, threads: int | None = None) -> Connection:
    """A cursor on a database that the process shares, since opening one is slow. Create only TEMP things in it."""
    key = (zone, threads) if zone else next(iter(_shared.copy()), ("UTC", 1))
    if key not in _shared:
        _shared.setdefault(key, connect(key[0], threads=key[1]))
    return _shared[key].cursor()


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
