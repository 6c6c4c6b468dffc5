"""Reads over HTTP, from one server process on each side.

The batch layer has a workload's first events, and the stream takes the rest while subscribers are looked up. The other
reads follow once the stream has stopped, on the segments that it left.
"""

import json
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import duckdb
import numpy as np
import pyarrow as pa
from fastapi import FastAPI

from benchmarks import events
from benchmarks.bench import Bench
from benchmarks.engines import Deployment, Engine
from benchmarks.figures import Figure, Size
from benchmarks.own import Twintide
from benchmarks.peers import server
from benchmarks.peers.spark import HandWritten
from benchmarks.topics import Producer, new_topic
from benchmarks.traffic import Exchange, load, request, served
from benchmarks.workload import ZONE, Workload, oracle
from twintide.core.errors import TwintideError
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import read_snapshot
from twintide.core.store.address import Address
from twintide.serving import Reader
from twintide.serving.api import create_app
from twintide.serving.selection import Selection

RATE = 5_000
CONNECTIONS = 32
_HOURS = 20
_MOST_READS_A_SECOND = 20_000
_READS_A_RUN = 100
_PATIENCE_SECONDS = 600
_PROVINCE, _KIND, _START, _END = "Anhui", "data", "2026-03-02 01:20:00", "2026-03-02 18:00:00"
"""The range has 1,000 minutes, and ends with the events, so both layers have a share of it."""
_TOP = "FROM subscribers ORDER BY last_seen DESC, msisdn DESC LIMIT 10"
_MINUTES = f"""FROM by_minute
    WHERE province = '{_PROVINCE}' AND kind = '{_KIND}' AND minute >= '{_START}' AND minute < '{_END}' ORDER BY 1"""


@dataclass(frozen=True)
class _Api:
    subscriber: str
    top: bytes
    minutes: bytes


_OWN = _Api(
    "/v1/views/subscribers?msisdn=",
    request("/v1/query", json.dumps({"sql": _TOP})),
    request(f"/v1/views/by_minute?{urlencode({'province': _PROVINCE, 'kind': _KIND, 'from': _START, 'to': _END})}"),
)
_PEER = _Api(
    "/subscribers/",
    request("/latest?count=10"),
    request(f"/minutes/{_PROVINCE}/{_KIND}?{urlencode({'start': _START, 'end': _END})}"),
)


def reads(bench: Bench) -> Iterator[Figure]:
    size = bench.size
    streamed = round(RATE * (size.first_window + size.window_seconds * size.runs))
    with _split(events.signal(size.events + streamed, hours=_HOURS), size.events) as (workload, early, late):
        with new_topic() as topic, HandWritten(early, topic) as peer:
            bench.peer.call(peer.archive)
            bench.peer.call(peer.recompute)
            names = {view: (peer.table("batch", view), peer.table("speed", view)) for view in workload.views}
            with served(partial(server.create_app, names)) as port:
                client = _Client(port, _PEER, size, workload)
                their_rates, their_tails = client.beside_stream(bench.peer, peer, topic, early, late)
                their_points, their_top, their_minutes = client.points(), client.top(), client.minutes()

        with new_topic(early.lines()) as topic, Twintide(workload, topic) as own:
            bench.own.call(own.consume)
            bench.own.call(own.recompute)
            with served(partial(_own_app, own.project.address)) as port:
                client = _Client(port, _OWN, size, workload)
                rates, tails = client.beside_stream(bench.own, own, topic, early, late)
                warm, top, minutes = client.points(), client.top(), client.minutes()
            segments = len(own.reader.snapshot().manifest.speed)
            with served(partial(_forgetful_app, own.project.address, 2 * _READS_A_RUN * (size.runs + 1))) as port:
                cold = replace(client, port=port).points()
                bench.own.call(partial(own.recompute, days=None))
                settled = replace(client, port=port).points()

    peer_name, live = "hand-written", f"Point reads beside the stream, {CONNECTIONS} connections"
    yield Figure(live, "reads/s", rates, peer_name, their_rates, 2)
    yield Figure(f"{live}, p99", "ms", tails, peer_name, their_tails, 1)
    yield Figure("Point read on one connection", "ms", warm, peer_name, their_points)
    yield Figure(f"Point read, nothing cached, {segments} speed segments", "ms", cold, peer_name, their_points, 1 / 4)
    yield Figure("Point read, nothing cached, after a batch run", "ms", settled, peer_name, their_points, 1 / 4)
    keys = oracle(workload)["subscribers"].num_rows
    yield Figure(f"Top 10 of {keys:,} keys", "ms", top, peer_name, their_top, 5)
    yield Figure("One key over 1,000 buckets", "ms", minutes, peer_name, their_minutes, 1)


@contextmanager
def _split(workload: Workload, first: int) -> Iterator[tuple[Workload, Workload, Workload]]:
    """The workload, its first events, and the rest."""
    with TemporaryDirectory() as folder:
        lines, parts = workload.lines(), [Path(folder, "early.txt"), Path(folder, "late.txt")]
        for path, some in zip(parts, (islice(lines, first), lines), strict=True):
            with path.open("wb") as file:
                file.writelines(line + b"\n" for line in some)
        yield workload, replace(workload, files=(parts[0],)), replace(workload, files=(parts[1],))


def _own_app(address: Address) -> FastAPI:
    return create_app(Reader.at(address))


class _Forgetful(Reader):
    """Hands each read to a new reader, which has the definitions, the prepared SQL and an open connection."""

    def __init__(self, address: Address, reads: int) -> None:
        caches = [Objects(address.open()) for _ in range(reads)]
        assert all(read_snapshot(objects).definitions for objects in caches)
        self._unused = list(map(Reader, caches))

    def render(self, name: str, selections: Sequence[Selection]) -> list[bytes | TwintideError]:
        return self._unused.pop().render(name, selections)


def _forgetful_app(address: Address, reads: int) -> FastAPI:
    return create_app(_Forgetful(address, reads))


@dataclass(frozen=True)
class _Client:
    port: int
    api: _Api
    size: Size
    workload: Workload

    def beside_stream(
        self, engine: Engine, deployment: Deployment, topic: str, early: Workload, late: Workload
    ) -> tuple[list[float], list[float]]:
        """Each window's reads a second, and its p99 in ms."""
        size, lines, producer = self.size, late.lines(), Producer(topic)
        windows = [size.first_window, *[size.window_seconds] * size.runs]
        keys = [_subscribers(round(_MOST_READS_A_SECOND * seconds), seed) for seed, seconds in enumerate(windows)]
        self._ask(keys[0][:1], 1)
        with engine.following(deployment), ThreadPoolExecutor(1) as thread:
            sending = thread.submit(lambda: list(producer.ticks(lines, RATE, sum(windows))))
            answered = [self._ask(some, CONNECTIONS, seconds) for some, seconds in zip(keys, windows, strict=True)]
            sending.result()
            producer.send_all(lines)
            if isinstance(deployment, Twintide):
                _await_events(deployment.reader, self.workload.count())
        for some, exchanges in zip(keys, answered, strict=True):
            _check_subscribers(some, exchanges, early, late)
        spans = [max(each.sent + each.seconds for each in timed) - timed[0].sent for timed in answered[1:]]
        rates = [len(timed) / span for timed, span in zip(answered[1:], spans, strict=True)]
        return rates, [1000 * float(np.percentile([each.seconds for each in timed], 99)) for timed in answered[1:]]

    def points(self) -> list[float]:
        """Each run's median, in ms."""
        medians = []
        for run in range(self.size.runs + 1):
            keys = _subscribers(_READS_A_RUN, seed=100 + run)
            exchanges = self._ask(keys, 1)
            _check_subscribers(keys, exchanges, self.workload)
            medians.append(1000 * float(np.median([each.seconds for each in exchanges])))
        return medians[1:]

    def top(self) -> list[float]:
        return self._repeat(self.api.top, _TOP, 1)

    def minutes(self) -> list[float]:
        return self._repeat(self.api.minutes, _MINUTES, _READS_A_RUN // 4)

    def _repeat(self, question: bytes, sql: str, count: int) -> list[float]:
        with _engine(**oracle(self.workload)) as db:
            expected = db.sql(sql).to_arrow_table().to_pylist()
        runs = [load(self.port, [question] * count, 1) for _ in range(self.size.runs + 1)]
        for body in {each.body for run in runs for each in run}:
            _check_rows(json.loads(body)["rows"], expected)
        return [1000 * float(np.median([each.seconds for each in run])) for run in runs[1:]]

    def _ask(self, keys: Sequence[str], connections: int, *seconds: float) -> list[Exchange]:
        return load(self.port, (request(self.api.subscriber + key) for key in keys), connections, *seconds)


def _subscribers(count: int, seed: int) -> list[str]:
    """Skewed as the events are: 1% of the subscribers get a tenth of the reads."""
    numbers = np.random.default_rng(seed).random(count) ** 2 * 200_000
    return list(map(str, (13_800_000_000 + numbers.astype(np.int64)).tolist()))


def _await_events(reader: Reader, count: int) -> None:
    """The peer's stream takes all that is there before it stops, and Twintide's only finishes its commit."""
    deadline = time.perf_counter() + _PATIENCE_SECONDS
    while reader.query("SELECT sum(events) FROM by_cell").rows[0][0].as_py() < count:
        if time.perf_counter() > deadline:
            raise TwintideError("The stream has stopped showing new events.")
        time.sleep(0.2)


def _engine(**tables: pa.Table) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect()
    db.execute("SET timezone = ?", [ZONE])
    for name, table in tables.items():
        db.register(name, table)
    return db


def _check_subscribers(
    keys: Sequence[str], exchanges: Sequence[Exchange], known: Workload, coming: Workload | None = None
) -> None:
    """Each answer is the oracle's for the known events, or one of the subscriber's later events that are coming."""
    asked = [{"asked": keys[each.number], "body": each.body.decode()} for each in exchanges]
    row = "msisdn VARCHAR, last_seen TIMESTAMPTZ, cell_id INTEGER, kind VARCHAR, ip VARCHAR"
    with _engine(answers=pa.Table.from_pylist(asked), known=oracle(known)["subscribers"]) as db:
        db.execute(f"CREATE TABLE possible ({row}); INSERT INTO possible FROM known")
        if coming:
            events = "SELECT msisdn, ts::TIMESTAMPTZ AS ts, cell_id, kind, ip FROM read_json(?, columns = ?)"
            later = f"SELECT e.* FROM ({events}) e LEFT JOIN known USING (msisdn) WHERE (ts < last_seen) IS NOT true"
            columns = coming.columns | {"ts": "varchar"}
            db.execute(f"INSERT INTO possible {later}", [list(map(str, coming.files)), columns])
        wrong = db.execute(f"""
            FROM (SELECT *, (body::JSON -> 'rows')::STRUCT({row})[] AS found FROM answers) SELECT asked, body
            WHERE (CASE WHEN len(found) = 0 THEN asked NOT IN (SELECT msisdn FROM known)
                ELSE len(found) = 1 AND found[1].msisdn = asked AND found[1] IN (SELECT p FROM possible p)
            END) IS NOT true
        """).fetchone()
    if wrong:
        raise TwintideError(f"Subscriber {wrong[0]} was never in the state {wrong[1]}.")


def _check_rows(found: Sequence[dict[str, Any]], expected: Sequence[dict[str, Any]]) -> None:
    def agrees(value: Any, right: object) -> bool:
        if isinstance(right, float):
            return math.isclose(value, right, rel_tol=1e-9)
        return bool((datetime.fromisoformat(value) if isinstance(right, datetime) else value) == right)

    if not expected or len(found) != len(expected):
        raise TwintideError(f"An answer has {len(found)} rows, and should have {len(expected)}.")
    for row, right in zip(found, expected, strict=True):
        if not all(agrees(row[name], right[name]) for name in right):
            raise TwintideError(f"An answer has {row} for {right}.")
