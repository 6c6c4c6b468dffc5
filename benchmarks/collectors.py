"""How fast one collector of each kind brings events to Kafka. The servers are those that the tests start."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import batched, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import events
from benchmarks.bench import Bench
from benchmarks.figures import Figure, Size
from benchmarks.topics import new_topic
from tests.support import origins
from tests.support.collecting import Feed, post, send_over_tcp, until
from tests.support.private import free_port
from twintide.core.errors import TwintideError
from twintide.infra.service import LOOPBACK
from twintide.infra.services.kafka import KAFKA

TARGET = 52_000
_MOST_EVENTS = 1_000_000
_SETTLE = {"settle": 0.1}
Origin = Iterator[tuple[dict[str, Any], Callable[[], object]]]
"""A collector's settings, and what makes the lines available to it."""


def collectors(bench: Bench) -> Iterator[Figure]:
    workload = events.signal(bench.size.events)
    lines = list(islice(workload.lines(), _MOST_EVENTS))
    source = workload.spec["sources"][workload.source]
    kinds = {
        "tail": _tail,
        "tail, keyed": partial(_tail, key=workload.keys("subscribers")[0]),
        "TCP": _tcp,
        "UDP, a datagram for each": _udp,
        "HTTP, 5,000 a request": _http,
        "PostgreSQL": partial(_table, columns=workload.columns),
        "RabbitMQ": _queue,
        "FTP": partial(_files, kind="ftp"),
        "SFTP": partial(_files, kind="sftp"),
    }
    # No JVM but the broker's takes part.
    size = Size(len(lines), bench.size.runs, warm_up_seconds=0, window_seconds=0)
    for kind, origin in kinds.items():
        some = lines[: len(lines) // 10] if origin is _queue else lines
        seconds = size.repeat(kind, partial(_collect, origin, source, some))
        yield Figure(f"Collector, {kind}", "events/s", [len(some) / each for each in seconds], "target", [TARGET], 1)


def _collect(origin: Callable[[Path, list[bytes]], Origin], source: dict[str, Any], lines: list[bytes]) -> float:
    """The seconds from when a started collector can have the first line until Kafka has confirmed the last."""
    with (
        TemporaryDirectory() as name,
        new_topic() as topic,
        contextmanager(origin)(Path(name), lines) as (settings, release),
        closing(Feed(Path(name, "project"), settings, source=source | {"kafka": topic}, kafka=KAFKA.url)) as feed,
    ):
        copy = feed.start().await_log("Collecting")
        time.sleep(1)
        started = time.perf_counter()
        release()
        until(lambda: copy.metric("records_total") + copy.metric("dropped_total") >= len(lines), 600)
        seconds = time.perf_counter() - started
        values = [message.value() for message in origins.messages(KAFKA.url, topic)]
    # A table's rows are written anew.
    if (
        len(set(values)) != len(values)
        or len(values) != len(lines)
        or not ("database" in settings or {*values} == {*lines})
    ):
        raise TwintideError(f"The topic has {len(values):,} records, which aren't the {len(lines):,} that were sent.")
    return seconds


def _text(lines: list[bytes] | tuple[bytes, ...]) -> bytes:
    return b"\n".join([*lines, b""])


def _tail(folder: Path, lines: list[bytes], **settings: str) -> Origin:
    (ready := folder / "ready").write_bytes(_text(lines))
    yield {"tail": f"{folder}/*.log", **settings}, partial(ready.rename, folder / "events.log")


def _tcp(_: Path, lines: list[bytes]) -> Origin:
    yield {"tcp": (port := free_port())}, partial(send_over_tcp, port, _text(lines))


def _udp(_: Path, lines: list[bytes]) -> Origin:
    """Nothing holds a sender back, so this one keeps to a little over the target."""

    def send() -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.connect((LOOPBACK, port))
            started = time.perf_counter()
            for number, some in enumerate(batched(lines, 50, strict=False)):
                time.sleep(max(0, started + number * 50 / (1.1 * TARGET) - time.perf_counter()))
                for line in some:
                    sender.send(line)

    yield {"udp": (port := free_port())}, send


def _http(_: Path, lines: list[bytes]) -> Origin:
    port, bodies = free_port(), list(map(_text, batched(lines, 5000, strict=False)))
    yield {"http": port}, lambda: [post(port, body).raise_for_status() for body in bodies]


def _table(_: Path, lines: list[bytes], columns: dict[str, str]) -> Origin:
    declared = ", ".join(f"{name} {kind}" for name, kind in columns.items())
    with origins.postgresql() as (db, login):
        db.execute(f"CREATE TABLE events (rising bigserial PRIMARY KEY, {declared}); CREATE TEMP TABLE lines (j json)")
        with db.cursor().copy("COPY lines FROM STDIN") as copy:
            copy.write(_text(lines))
        db.execute("BEGIN")
        db.execute(f"INSERT INTO events ({', '.join(columns)}) SELECT r.* FROM lines, json_to_record(j) r({declared})")
        db.execute("ANALYZE events")
        yield {"database": {**login, **_SETTLE, "table": "events", "column": "rising"}}, partial(db.execute, "COMMIT")


def _queue(folder: Path, lines: list[bytes]) -> Origin:
    """The publisher runs meanwhile, on the same cores."""
    with origins.rabbitmq(folder / "rabbit") as (server, login):
        origins.publish(server, "events", [])
        yield {"amqp": {**login, "queue": "events"}}, partial(origins.publish, server, "events", lines)


def _files(folder: Path, lines: list[bytes], kind: str) -> Origin:
    with getattr(origins, kind)(folder / kind) as (files, login):
        (ready := folder / "ready").write_bytes(_text(lines))
        yield {kind: login | _SETTLE}, partial(ready.rename, files / "events")
