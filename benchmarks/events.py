"""Seeded events for the workloads, as files in order of arrival. Each set is made once and kept."""

from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from benchmarks.workload import Workload
from twintide.infra.home import home

_HOUR_MS = 3_600_000
_EVENTS_A_FILE = 250_000
_CELLS = 2000
_KINDS = {"data": 0.5, "paging": 0.2, "handover": 0.12, "attach": 0.07, "detach": 0.06, "sms": 0.05}
_PROVINCES = """
    Anhui Beijing Chongqing Fujian Gansu Guangdong Guangxi Guizhou Hainan Hebei Heilongjiang Henan Hubei Hunan Jiangsu
    Jiangxi Jilin Liaoning Neimenggu Ningxia Qinghai Shaanxi Shandong Shanghai Shanxi Sichuan Tianjin Xinjiang Xizang
    Yunnan Zhejiang
"""
_SIGNALS = f"""
    SELECT
        event_id,
        strftime(TIMESTAMP '2026-03-01 20:00:00' + to_milliseconds(ms), '%Y-%m-%dT%H:%M:%S.%g+08:00') AS ts,
        (13800000000 + subscriber)::varchar AS msisdn,
        {list(_KINDS)}[kind + 1] AS kind,
        {_PROVINCES.split()}[cell_id % len({_PROVINCES.split()}) + 1] AS province,
        cell_id,
        bytes,
        latency_ms,
        concat_ws('.', 10, address >> 16, (address >> 8) & 255, address & 255) AS ip
    FROM draws
"""
_REQUESTS = """
    SELECT
        concat_ws('.', 10, client >> 16, (client >> 8) & 255, client & 255) AS client,
        strftime(TIMESTAMP '2026-03-01 22:00:00' + to_seconds(second), '%Y-%m-%dT%H:%M:%S+08:00') AS ts,
        CASE WHEN luck % 10 = 9 THEN 'POST' ELSE 'GET' END AS method,
        format('/catalogue/section-{}/item-{}.html', page % 40, page) AS path,
        [200, 304, 404, 500][1 + luck // 30] AS status,
        bytes,
        'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/' || 100 + client % 50 AS agent
    FROM draws
"""
_SALES = f"""
    SELECT
        id, strftime(TIMESTAMP '2026-01-01' + to_milliseconds(ms), '%Y-%m-%d %H:%M:%S.%g'),
        'store-' || store, 'region-' || store % 12, ['shop', 'online', 'phone'][1 + a % 3],
        ['card', 'cash', 'wallet', 'voucher'][1 + b % 4], c % 8, customer,
        'SKU' || lpad(sku::varchar, 8, '0'), 'category-' || sku % 40, 'brand-' || sku % 300, sku % 150,
        'campaign-' || a % 25, 1 + b % 5, cents, cents // (8 + c % 9), cents * 13 // 100, cents * 6 // 10,
        50 + a % 4000, b % 90000, c % 500 / 100, a % 4000 / 10000,
        CASE WHEN b % 50 = 0 THEN 'gift, wrapped' ELSE 'none' END,
        {", ".join(f"'tag-' || a // {n} % {n + 3}" for n in range(1, 10))},
        {", ".join(f"c // {n} % 1000" for n in range(1, 9))}
    FROM draws
"""


def signal(events: int, subscribers: int = 200_000, hours: int = 4) -> Workload:
    """A mobile network's signalling. Events arrive evenly from 22:00 on, and 2% are up to two hours late."""

    def draw(random: np.random.Generator) -> pa.Table:
        arrival = np.linspace(2 * _HOUR_MS, (2 + hours) * _HOUR_MS, events, endpoint=False, dtype=np.int64)
        delay = np.where(random.random(events) < 0.02, random.integers(2 * _HOUR_MS, size=events), 0)
        subscriber = _skewed(random, subscribers, events)
        return pa.table(
            {
                "event_id": np.arange(events),
                "ms": _untied(arrival - delay, subscriber),
                "subscriber": subscriber,
                "kind": random.choice(len(_KINDS), events, p=list(_KINDS.values())),
                "cell_id": _skewed(random, _CELLS, events),
                "bytes": random.lognormal(7, 1.5, events).astype(np.int64),
                "latency_ms": random.lognormal(3.5, 0.6, events).astype(np.int32),
                "address": random.integers(1 << 24, size=events, dtype=np.int32),
            }
        )

    return _workload("signal", f"{events}-{subscribers}-{hours}h", draw, _SIGNALS, "FORMAT json")


def wide(events: int) -> Workload:
    """Sales as CSV rows of 40 columns, from 90 days in no order. One store of 500 makes 60% of them."""

    def draw(random: np.random.Generator) -> pa.Table:
        customer = _skewed(random, 50_000, events)
        return pa.table(
            {
                "id": np.arange(events),
                "ms": _untied(random.integers(90 * 24 * _HOUR_MS, size=events), customer),
                "store": np.where(random.random(events) < 0.6, 0, random.integers(500, size=events)),
                "customer": customer,
                "sku": _skewed(random, 20_000, events),
                "cents": random.lognormal(8, 1.2, events).astype(np.int64),
                **{name: random.integers(1 << 30, size=events) for name in "abc"},
            }
        )

    return _workload("wide", str(events), draw, _SALES, "FORMAT csv, HEADER false")


def web(events: int) -> Workload:
    """Four hours of requests to a web site, from 200,000 clients to 5,000 paths."""

    def draw(random: np.random.Generator) -> pa.Table:
        return pa.table(
            {
                "second": np.linspace(0, 4 * 3600, events, endpoint=False, dtype=np.int64),
                "client": _skewed(random, 200_000, events),
                "page": _skewed(random, 5000, events),
                "luck": _skewed(random, 100, events),
                "bytes": random.lognormal(9, 1.5, events).astype(np.int64),
            }
        )

    return _workload("web", str(events), draw, _REQUESTS, "FORMAT json")


def _workload(name: str, size: str, draw: Callable[[np.random.Generator], pa.Table], sql: str, form: str) -> Workload:
    folder = home() / "benchmarks" / f"{name}-{size}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial, draws = Path(mkdtemp(dir=folder.parent)), draw(np.random.default_rng(0))
        with duckdb.connect() as db:
            for first in range(0, draws.num_rows, _EVENTS_A_FILE):
                db.register("draws", draws.slice(first, _EVENTS_A_FILE))
                db.execute(f"COPY ({sql}) TO $file ({form})", {"file": str(partial / f"{first:010}.txt")})
        partial.rename(folder)
    return Workload(Path(__file__).with_name(name), tuple(sorted(folder.iterdir())))


def _skewed(random: np.random.Generator, choices: int, size: int) -> NDArray[np.int64]:
    """Numbers below `choices`, of which the lowest 1% get a tenth of the draws."""
    return (random.random(size) ** 2 * choices).astype(np.int64)


def _untied(ms: NDArray[np.int64], person: NDArray[np.int64]) -> NDArray[np.int64]:
    """Push a person's simultaneous events a millisecond apart, so that "the latest" has one right answer."""
    keys = person << 40 | ms
    order = np.argsort(keys, kind="stable")
    rank = np.arange(len(keys))
    # A sequence rises strictly exactly when it never falls after each item's rank is taken off.
    keys[order] = np.maximum.accumulate(keys[order] - rank) + rank
    return keys & (1 << 40) - 1
