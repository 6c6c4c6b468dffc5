"""The hand-written API: FastAPI over the Spark peer's tables, which merges the two layers' rows in Python.

Where there is a choice, it takes the faster way: each thread keeps its connection, a row that only one layer has is
passed on unparsed, and no response goes through a model.
"""

import heapq
import json
import threading
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from fastapi import FastAPI, Response

from benchmarks.peers import tables

Row = dict[str, Any]
_ROWS_A_SCAN = 10_000


def create_app(names: Mapping[str, tuple[str, str]]) -> FastAPI:
    """`names` has each view's batch table and speed table."""
    app, local = FastAPI(), threading.local()

    def layers(view: str) -> list[Any]:
        if not hasattr(local, "hbase"):
            local.hbase = tables.connect()
        return [local.hbase.table(name) for name in names[view]]

    @app.get("/subscribers/{msisdn}")
    def subscriber(msisdn: str) -> Response:
        found = [cells[tables.CELL] for table in layers("subscribers") if (cells := table.row(msisdn.encode()))]
        if len(found) > 1:
            found = [max(found, key=lambda cell: json.loads(cell)["last_seen"])]
        return _rows(b"[%s]" % b"".join(found))

    @app.get("/latest")
    def latest(count: int) -> Response:
        merged: dict[bytes, Row] = {}
        for table in layers("subscribers"):
            for key, row in _scan(table):
                if key not in merged or merged[key]["last_seen"] < row["last_seen"]:
                    merged[key] = row
        return _rows(json.dumps(heapq.nlargest(count, merged.values(), itemgetter("last_seen", "msisdn"))).encode())

    @app.get("/minutes/{province}/{kind}")
    def minutes(province: str, kind: str, start: str, end: str) -> Response:
        first, last = (f"{province}|{kind}|{bound}".encode() for bound in (start, end))
        merged: dict[bytes, Row] = {}
        for table in layers("by_minute"):
            for key, row in _scan(table, first, last):
                merged[key] = _added(merged[key], row) if key in merged else row
        return _rows(json.dumps([merged[key] for key in sorted(merged)]).encode())

    return app


def _scan(table: Any, start: bytes | None = None, stop: bytes | None = None) -> list[tuple[bytes, Row]]:
    found = list(table.scan(start, stop, batch_size=_ROWS_A_SCAN))
    rows = json.loads(b"[%s]" % b",".join(cells[tables.CELL] for _, cells in found))
    return list(zip((key for key, _ in found), rows, strict=True))


def _added(one: Row, other: Row) -> Row:
    events = one["events"] + other["events"]
    return one | {
        "events": events,
        "bytes": one["bytes"] + other["bytes"],
        "min_latency": min(one["min_latency"], other["min_latency"]),
        "max_latency": max(one["max_latency"], other["max_latency"]),
        "avg_latency": (one["avg_latency"] * one["events"] + other["avg_latency"] * other["events"]) / events,
    }


def _rows(array: bytes) -> Response:
    return Response(b'{"rows": %s}' % array, media_type="application/json")
