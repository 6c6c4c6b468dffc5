"""Every kind of collector at once, through the death of each and of the broker."""

import json
import random
import socket
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from threading import Event

import httpx
import pytest

from tests.support import origins
from tests.support.collecting import Feed, lines, post, record, send_over_tcp, until
from tests.support.private import free_port
from twintide.core.inputs.topics import HEADER
from twintide.core.project.collectors import KINDS
from twintide.infra.service import LOOPBACK

pytestmark = pytest.mark.servers
STEP = 50


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    broker = origins.Broker(tmp_path_factory.mktemp("broker"))
    with broker.running():
        yield broker


def senders(folder, servers):
    """Each kind's settings, and a function that sends records and says whether they were confirmed."""
    ports = {kind: free_port() for kind in ("tcp", "udp", "http")}
    db, db_login = servers.enter_context(origins.postgresql())
    db.execute("CREATE TABLE events (n bigint PRIMARY KEY)")
    rabbit, rabbit_login = servers.enter_context(origins.rabbitmq(folder / "rabbit"))
    origins.publish(rabbit, "events", [])

    def write_log(numbers):
        with (folder / "app.log").open("ab") as file:
            file.write(lines(numbers))
        if numbers[0] % (10 * STEP) == 0:
            (folder / "app.log").rename(folder / f"app.log.{numbers[0]}")
        return True

    def send_datagram(numbers):
        """UDP has no answer, so this looks for the records in the spool."""
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(lines(numbers), (LOOPBACK, ports["udp"]))
        for _ in range(50):
            time.sleep(0.02)
            with suppress(FileNotFoundError):
                if any(record(numbers[-1]) in file.read_bytes() for file in (folder / "udp").rglob("*.spool")):
                    return True
        return False

    def send_request(numbers):
        with suppress(httpx.TransportError):
            return post(ports["http"], lines(numbers)).is_success
        return False

    def insert(numbers):
        return db.execute("INSERT INTO events SELECT unnest(%s::bigint[])", [list(numbers)]).rowcount

    def publish(numbers):
        origins.publish(rabbit, "events", map(record, numbers))
        return True

    def file_server(kind):
        files, login = servers.enter_context(getattr(origins, kind)(folder / f"{kind}-server"))
        return {**login, "settle": 0.3}, lambda numbers: (files / f"{numbers[0]:09}").write_bytes(lines(numbers))

    return {
        "tail": (f"{folder}/app.log*", write_log),
        "tcp": (ports["tcp"], lambda numbers: send_over_tcp(ports["tcp"], lines(numbers))),
        "udp": (ports["udp"], send_datagram),
        "http": (ports["http"], send_request),
        "database": ({**db_login, "table": "events", "column": "n", "settle": 0.3}, insert),
        "amqp": ({**rabbit_login, "queue": "events"}, publish),
        "ftp": file_server("ftp"),
        "sftp": file_server("sftp"),
    }


def test_nothing_confirmed_is_lost(tmp_path, broker):
    confirmed, done = {kind: set() for kind in KINDS}, Event()

    def keep_sending(kind, send):
        for start in count(0, STEP):
            if send(numbers := range(start, start + STEP)):
                confirmed[kind] = confirmed[kind] | set(numbers)
            if done.wait(0.3):
                return

    def await_more_confirmed():
        before = dict(confirmed)
        until(lambda: all(confirmed[kind] > before[kind] for kind in KINDS))

    def await_arrival():
        await_more_confirmed()
        for kind, wanted in dict(confirmed).items():

            def missing(kind=kind, wanted=wanted):
                return wanted - {json.loads(each.value())["n"] for each in origins.messages(broker.address, kind)}

            with suppress(AssertionError):
                until(lambda: not missing())
            assert not missing(), copies[kind].log()

    def kill_collectors():
        for kind in KINDS:
            assert copies[kind].process.poll() is None, copies[kind].log()
            copies[kind].kill()
            copies[kind] = feeds[kind].start()

    with ExitStack() as opened:
        kinds = senders(tmp_path, opened)
        feeds = {
            kind: opened.enter_context(closing(Feed(tmp_path / kind, {kind: kinds[kind][0]}, kafka=broker.address)))
            for kind in KINDS
        }
        copies = {kind: feed.start() for kind, feed in feeds.items()}
        pool = opened.enter_context(ThreadPoolExecutor(len(KINDS)))
        opened.callback(done.set)
        sending = [pool.submit(keep_sending, kind, send) for kind, (_, send) in kinds.items()]
        await_arrival()

        kill_collectors()
        await_arrival()

        broker.kill()
        for copy in copies.values():
            copy.await_log("Kafka")
        broker.start()
        await_arrival()

        # Now each dies with records in hand that it couldn't deliver, and starts again with no broker.
        broker.kill()
        await_more_confirmed()
        await_more_confirmed()
        kill_collectors()
        for copy in copies.values():
            copy.await_log("Kafka doesn't answer")
        broker.start()
        await_arrival()

        done.set()
        for each in sending:
            each.result()
        assert not any(origins.PASSWORD in copy.stop() for copy in copies.values())


def test_a_key_keeps_a_subscribers_order_and_a_header_travels(feed_of, broker):
    feed = feed_of({"tail": "calls.csv", "key": "uid"}, source={"format": "csv"}, kafka=broker.address)
    rows = (f"u{n % 50};2026-03-01;{n}\n" for n in range(30_000))
    (feed.root / "calls.csv").write_text("UID;ts;n\n" + "".join(rows))
    feed.once()
    found, by_key = origins.messages(broker.address, feed.topic), defaultdict(list)
    for message in found:
        by_key[message.key(), message.partition()].append(int(message.value().split(b";")[2]))
    assert {key: numbers for (key, _), numbers in by_key.items()} == {
        b"u%d" % n: list(range(n, 30_000, 50)) for n in range(50)
    }
    assert len({partition for _, partition in by_key}) > 1
    assert {tuple(message.headers()) for message in found} == {((HEADER, b"UID;ts;n"),)}


def test_the_largest_record_fits_a_default_topic(feed_of, broker):
    feed = feed_of({"tail": "app.log"}, kafka=broker.address)
    values = [b"x" + random.Random(n).randbytes(999_999).replace(b"\n", b"x").replace(b"\r", b"x") for n in range(3)]
    (feed.root / "app.log").write_bytes(b"\n".join([*values, b""]))
    feed.once()
    assert sorted(message.value() for message in origins.messages(broker.address, feed.topic)) == sorted(values)
