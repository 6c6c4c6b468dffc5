"""A stream on real Spark, through failures that a chaos run meets only by chance."""

import json
from contextlib import nullcontext
from itertools import count

import pytest

from tests.support.jobs import Site
from tests.support.world import events_source
from twintide.cli.start import Start
from twintide.core.errors import Outage, TwintideError
from twintide.core.inputs.files import ProjectFiles
from twintide.core.protocol.commit import Displaced, Writer
from twintide.core.protocol.swap import swap
from twintide.core.state.cache import Cache
from twintide.core.state.manifest import Lease
from twintide.core.state.snapshot import read_snapshot
from twintide.spark.session import spark_session


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("spark"), "local")
    site.write({"events": events_source({})}, {})
    with spark_session(site.project, "test") as session:
        yield session


@pytest.fixture
def stream(site, spark):
    site.write({"events": events_source({"x": "integer"}, files="*.jsonl")}, {"total": "SELECT sum(x) FROM events"})
    with site.streaming(spark) as stream:
        land(site, 1, total=1)
        yield stream


def land(site, x, total):
    (site.root / f"{x}.jsonl").write_text(json.dumps({"ts": "2026-03-01", "x": x}) + "\n")
    site.await_rows("FROM total", [(total,)])


def failing(monkeypatch, owner, name, error, times, *, afterwards=False):
    sound, calls = getattr(owner, name), count()

    def fail(*arguments):
        if next(calls) >= times:
            return sound(*arguments)
        if afterwards:
            sound(*arguments)
        raise error

    monkeypatch.setattr(owner, name, fail)


def test_a_listing_that_fails_for_a_while_is_waited_out(site, stream, monkeypatch):
    failing(monkeypatch, ProjectFiles, "stats", Outage("HDFS is down."), 4)
    land(site, 10, total=11)
    land(site, 100, total=111)


def test_a_listing_that_is_denied_stops_the_stream(stream, monkeypatch):
    failing(monkeypatch, ProjectFiles, "stats", TwintideError("Denied."), 1)
    with pytest.raises(TwintideError, match="Denied"):
        stream.result(timeout=120)


def test_a_commit_that_lands_and_seems_to_fail_counts_once(site, stream, monkeypatch):
    failing(monkeypatch, Writer, "commit", Outage("HBase is down."), 1, afterwards=True)
    land(site, 10, total=11)
    land(site, 100, total=111)


def test_a_stream_takes_its_lease_back_from_a_batch_run_that_stood_in(site, stream):
    swap(site.objects, lambda manifest: manifest.but(writer=Lease(id="a batch run's", expires=2**60)))
    land(site, 10, total=11)


def test_a_stream_stays_displaced_though_its_successor_has_ended(site, stream):
    Writer.claim(site.objects).release()
    with pytest.raises(Displaced):
        stream.result(timeout=120)


def test_a_job_starts_though_the_catalog_was_collected_while_it_waited_for_spark(site, spark, monkeypatch):
    def archive(x):
        (site.root / f"{x}.jsonl").write_text(json.dumps({"ts": "2026-03-01", "x": x}) + "\n")
        site.stream_once(spark)

    site.write({"events": events_source({"x": "integer"}, files="*.jsonl")}, {"total": "SELECT sum(x) FROM events"})
    archive(1)
    start, first = Start(site.project), read_snapshot(site.objects)
    archive(2)
    site.objects.store.delete([first.manifest.sources["events"].catalog])
    monkeypatch.setattr(start.objects, "cache", Cache(0))
    monkeypatch.setattr("twintide.spark.session.spark_session", lambda *_, **__: nullcontext(spark))
    with start.cluster("test") as cluster:
        assert cluster.list_files()
