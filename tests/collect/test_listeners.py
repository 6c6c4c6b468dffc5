import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.collecting import lines, post, record, send_over_tcp, until
from tests.support.private import free_port
from twintide.collect.post import MOST_REQUEST_BYTES
from twintide.infra.service import LOOPBACK


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def kafka_down(closed_port):
    return {"kafka": f"{LOOPBACK}:{closed_port}"}


def from_spool(feed, feed_of, collector):
    """What a collector left in its spool, as a run with no Kafka lands it."""
    (feed.root / ".twintide/stack").rename(feed.root / ".twintide/local")
    landing = feed_of(collector)
    landing.once()
    return landing.numbers()


def test_tcp_keeps_each_connections_order(feed_of, port):
    feed = feed_of({"tcp": port})
    copy = feed.start().await_log("Listening on 127.0.0.1")
    parts = [range(start, start + 20_000) for start in range(0, 80_000, 20_000)]
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda part: send_over_tcp(port, lines(part).rstrip()), parts))
    assert not send_over_tcp(port, lines([80_000]) + b"x" * 3_000_000)
    until(lambda: copy.metric("dropped_total", reason="too_large") == 1)
    copy.stop()
    numbers = feed.numbers()
    assert len(numbers) == 80_001
    assert all([n for n in numbers if n in part] == list(part) for part in parts)


def test_syslog_comes_in_both_framings(feed_of, port):
    feed = feed_of({"tcp": {"listen": port, "syslog": "message"}})
    feed.start().await_log("Listening")
    frame = b"<165>1 2026-03-01T10:00:00Z gate app 7 - - " + record(1).replace(b", ", b",\n")
    assert send_over_tcp(port, b"<13>Mar  1 10:00:00 gate app[7]: %s\r\n" % record(0))
    assert send_over_tcp(port, b"%d %s" % (len(frame), frame))
    assert not send_over_tcp(port, b"%d %s" % (len(frame) + 1, frame))
    assert feed.await_numbers([0, 1]) == [0, 1]


def test_udp_takes_lines(feed_of, port):
    feed = feed_of({"udp": port})
    feed.start().await_log("Listening")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for data in (lines(range(3)), b"", record(3)):
            sender.sendto(data, (LOOPBACK, port))
    assert feed.await_numbers(range(4)) == [0, 1, 2, 3]


def test_udp_counts_all_that_it_drops(feed_of, port, kafka_down):
    collector = {"udp": {"listen": port, "spool_mb": 1}}
    feed = feed_of(collector, **kafka_down)
    copy = feed.start().await_log("Listening")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sent = 0
        while not copy.metric("dropped_total", reason="spool_full"):
            for n in range(sent, sent := sent + 2000):
                sender.sendto(record(n).ljust(500), (LOOPBACK, port))
    summary = copy.stop().splitlines()[-1]
    dropped = sum(int(part.split()[1].replace(",", "")) for part in summary.split(";")[1:])
    assert len(set(from_spool(feed, feed_of, collector))) == sent - dropped


def test_a_full_spool_pushes_back_and_outlasts_a_kill(feed_of, port, kafka_down):
    collector = {"http": {"listen": port, "spool_mb": 1}}
    feed = feed_of(collector, **kafka_down)
    copy = feed.start().await_log("Listening")
    taken = 0
    while (answer := post(port, lines(range(taken, taken + 1000)))).status_code == 200:
        taken += 1000
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "5")
    assert 0.9 < copy.metric("spool_bytes") / (1 << 20) <= 1
    copy.kill()
    with max(feed.root.rglob("*.spool")).open("ab") as file:
        file.write(b"\0\0\0\0\xff\0\0\0torn")
    assert from_spool(feed, feed_of, collector) == list(range(taken))


def test_http_takes_a_request_whole_or_not_at_all(feed_of, port):
    feed = feed_of({"http": {"listen": port, "token": "${FEED_TOKEN}"}}, environment={"FEED_TOKEN": "s3same"})
    copy = feed.start().await_log("Listening")
    key = {"authorization": "Bearer s3same"}
    assert post(port, lines([0, 1]), **key).json() == {"records": 2}
    assert post(port, b"[\n%s,\n%s]" % (record(2), record(3).replace(b" ", b"\n")), **key).json() == {"records": 2}
    assert post(port, b"", **key).json() == {"records": 0}
    assert post(port, lines([4])).status_code == post(port, lines([4]), authorization="Bearer s").status_code == 401
    assert post(port, lines([4]) + b"x" * 1_000_001, **key).status_code == 413
    assert post(port, iter([lines([4]) * 1000] * 200), **key).status_code == 413
    with socket.create_connection((LOOPBACK, port)) as connection:
        head = "POST / HTTP/1.1\r\nHost: here\r\nAuthorization: Bearer s3same\r\nContent-Length: %d\r\n\r\n"
        connection.sendall((head % (MOST_REQUEST_BYTES + 1)).encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert copy.metric("refused_total") == 5
    assert "s3same" not in copy.stop()
    assert feed.numbers() == [0, 1, 2, 3]


def test_a_web_page_cant_post_without_a_token(feed_of, port):
    feed_of({"http": port}).start().await_log("Listening")
    assert post(port, lines([0]), origin="https://example.org").status_code == 403


@pytest.mark.parametrize("kind", ["tcp", "udp", "http"])
def test_senders_outside_the_allow_list_are_turned_away(feed_of, port, kind):
    feed = feed_of({kind: {"listen": port, "allow": "127.0.0.2"}})
    copy = feed.start().await_log("Listening")
    if kind == "udp":
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(record(0), (LOOPBACK, port))
    else:
        assert not (send_over_tcp(port, record(0)) if kind == "tcp" else post(port, record(0)).is_success)
    until(lambda: copy.metric("refused_total") + copy.metric("dropped_total", reason="not_allowed") == 1)
    copy.stop()
    assert feed.numbers() == []
