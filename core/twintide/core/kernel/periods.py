"""Periods and wall-clock times in a project's zone."""

from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from twintide.core.engine import Connection, run

_MINUTE = 60_000_000


def locate(db: Connection, unit: str, instants: pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
    """Each instant's period and wall-clock time. Zones change on whole minutes, so each minute is looked up once."""
    micros = instants.cast(pa.int64()).to_numpy()
    minutes = pa.array(micros // _MINUTE * _MINUTE).dictionary_encode()
    query = f"SELECT epoch(date_trunc('{unit}', t))::BIGINT, epoch_us(t::TIMESTAMP) - epoch_us(t) FROM minutes"
    found = run(db, query, minutes=pa.table({"t": minutes.dictionary.cast(pa.timestamp("us", "UTC"))}))
    period, offset = (np.take(column.to_numpy(), minutes.indices.to_numpy()) for column in found.columns)
    return pa.array(period), pa.array(micros + offset, pa.timestamp("us"))


def period_ends(db: Connection, unit: str, periods: Sequence[int]) -> list[int]:
    """The start of the period after each. A clock change can make a period longer than usual, but never twice."""
    step = 86_400 if unit == "day" else 3600
    usual, late = (f"epoch(date_trunc('{unit}', to_timestamp(start + {n})))::BIGINT" for n in (step, step * 3 // 2))
    query = f"SELECT coalesce(nullif({usual}, start), {late}) FROM periods"
    ends: list[int] = run(db, query, periods=pa.table({"start": pa.array(periods, pa.int64())}))[0].to_pylist()
    return ends


def moment(seconds: float, zone: str) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).astimezone(ZoneInfo(zone))


def period_start(seconds: int, unit: str, zone: str) -> int:
    """The period of one instant."""
    wall = moment(seconds, zone)
    if unit == "hour":
        return seconds - 60 * wall.minute - wall.second
    return int(wall.replace(hour=0, minute=0, second=0, fold=0).timestamp())


def period_name(period: int, unit: str, zone: str) -> str:
    start = moment(period, zone)
    return start.isoformat(timespec="minutes") if unit == "hour" else str(start.date())
