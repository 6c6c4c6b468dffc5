import gzip
import json
import shutil
from contextlib import closing

import pytest

from tests.support.collecting import lines, record, until
from twintide.collect.logs import Logs


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs/app.log"


def test_it_follows_each_kind_of_rotation(feed_of, log):
    feed = feed_of({"tail": "logs/app.log*"})
    append(log, lines(range(100)))
    copy = feed.start()
    feed.await_numbers(range(100))

    with log.open("ab", buffering=0) as writer:
        log.rename(log.with_name("app.log.1"))
        writer.write(lines(range(100, 200)))
        append(log, lines(range(200, 300)))
        feed.await_numbers(range(300))
        # The writer hasn't let go of a file that is now packed and deleted.
        log.with_name("app.log.2.gz").write_bytes(gzip.compress(lines(range(200))))
        log.with_name("app.log.1").unlink()
        writer.write(lines(range(300, 400)))
    feed.await_numbers(range(400))

    log.write_bytes(lines(range(400, 600)))
    feed.await_numbers(range(600))
    log.write_bytes(lines([600]))
    assert feed.await_numbers(range(601)) == list(range(601))
    assert "Collected 601 records." in copy.stop()


def test_a_copy_takes_over_from_a_file_that_is_then_truncated(feed_of, log):
    feed = feed_of({"tail": "logs/*"})
    append(log, lines(range(100)))
    feed.start()
    feed.await_numbers(range(100))
    append(log, lines(range(100, 200)))
    shutil.copy(log, log.with_name("app.log.1"))
    # Once this other file has come through, the collector has seen the two side by side.
    append(log.with_name("other.log"), lines([200]))
    feed.await_numbers([200])
    log.write_bytes(lines(range(201, 300)))
    assert sorted(feed.await_numbers(range(300))) == list(range(300))


def test_a_read_ends_when_its_file_is_truncated_and_regrows(log):
    append(log, lines(range(10)))
    with closing(Logs(log.parent)) as logs:
        logs.stats(["*"])
        file = logs.open(log.name)
        append(log, lines([10]))
        assert file.read(len(lines([0]))) == lines([0])
        log.write_bytes(lines(range(20, 40)))
        with pytest.raises(FileNotFoundError):
            file.read(100)


def test_it_goes_on_after_a_rotation_that_it_missed(feed_of, log):
    feed = feed_of({"tail": "logs/app.log*"})
    append(log, lines(range(10)) + record(10)[:9])
    feed.once()
    append(log, record(10)[9:] + b"\n")
    log.rename(log.with_name("app.log.1"))
    append(log, lines([11]) + b"x" * 1_000_001 + b"\n" + lines([12]))
    assert "dropped 1 (too_large)" in feed.once()
    assert sorted(feed.numbers()) == list(range(13))


def test_a_second_copy_stands_by_and_takes_over(feed_of, log):
    feed = feed_of({"tail": "logs/*"})
    append(log, lines(range(50)))
    first = feed.start()
    feed.await_numbers(range(50))
    second = feed.start().await_log("Standing by")
    append(log, lines(range(50, 100)))
    position = feed.root / ".twintide/local/collectors/feed/tail.json"
    until(lambda: json.loads(position.read_text())["logs/app.log"]["line"] == 100)
    assert (first.metric("active"), second.metric("active"), first.metric("records_total")) == (1, 0, 100)
    first.kill()
    append(log, lines(range(100, 150)))
    assert feed.await_numbers(range(150)) == list(range(150))


def test_a_csv_header_lands_with_each_file(feed_of, log):
    feed = feed_of({"tail": "logs/*"}, source={"format": "csv", "files": "landing/*/part-*.csv.gz"})
    append(log, b"ts;uid;n\n2026-03-01;a;1\n")
    feed.once()
    append(log, b'2026-03-01;"b\nc";2\n')
    feed.once()
    texts = [gzip.decompress(path.read_bytes()) for path in sorted(feed.root.glob("landing/*/part-*.csv.gz"))]
    assert texts == [b"ts;uid;n\n2026-03-01;a;1\n", b'ts;uid;n\n2026-03-01;"b\nc";2\n']


def test_an_unreadable_file_stops_alone(feed_of, log):
    feed = feed_of({"tail": "logs/*"})
    append(log, lines(range(3)))
    append(log.with_name("wide.log"), "text\n".encode("utf-16"))
    assert "logs/wide.log is UTF-16" in feed.once(status=1)
    assert feed.numbers() == [0, 1, 2]
