"""What expires, what outlives it, and what answers then say."""

import random
from collections import Counter
from datetime import UTC, date, datetime, time, timedelta

import pyarrow as pa
import pytest

from tests.protocol.example import COLUMNS, DAILY, by_day, day, diff, event
from tests.support.world import World, events_source
from twintide.core.engine import connect
from twintide.core.errors import TwintideError, UsageError
from twintide.core.kernel.periods import locate, period_start

VIEWS = {"daily": DAILY, "short": DAILY, "total": "SELECT count(*) AS n FROM events"}


def project(root, short="3d", **source):
    sources = {"events": events_source(COLUMNS, **{"retention": "5d", **source})}
    return on(World(root, sources, VIEWS, view_settings={"short": {"retention": short}}), 1)


def on(world, number):
    world.time = int(datetime.combine(day(1) + timedelta(number - 1), time(18), UTC).timestamp() * 1000)
    return world


@pytest.fixture(autouse=True)
def _new_year(monkeypatch):
    monkeypatch.setattr("tests.support.world.now", lambda: int(datetime(2026, 1, 1, tzinfo=UTC).timestamp() * 1000))


def live(world, days, *, batch=True):
    for number in days:
        on(world, number).commit(event(number, id=number))
        if batch:
            world.batch()
        world.upkeep()


def archived(world):
    world.collect(), world.collect()
    return sorted(value for table in world.cluster.files.values() for value in table["value"].to_pylist())


def expired(world, view, **selection):
    gaps = world.reader.view(view, **selection).gaps
    return [(gap.start and gap.start.day, gap.end.day) for gap in gaps if gap.reason == "expired"]


@pytest.mark.parametrize("batch", [True, False])
def test_each_view_has_its_own_retention_and_can_outlive_its_records(tmp_path, batch):
    world = project(tmp_path)
    live(world, range(1, 11), batch=batch)
    assert (len(archived(world)), list(by_day(world, "short").values())) == (6, [1] * 4)
    assert (by_day(world), world.rows("FROM total")) == (dict.fromkeys(range(1, 11), 1), [(10,)])
    assert (expired(world, "short"), expired(world, "short", end=day(6)), expired(world, "daily")) == (
        [(None, 7)],
        [(None, 7)],
        [],
    )
    assert world.reader.view("short", start=day(7)).gaps == ()
    assert world.reader.view("daily").settled == batch
    assert world.counts()["read"] == 10


def test_a_late_event_revives_no_period_and_erases_none(tmp_path):
    world = project(tmp_path)
    live(world, range(1, 11))
    world.commit(event(2, id=99))
    assert world.batch().problems == []
    assert (by_day(world)[2], 2 in by_day(world, "short"), world.counts()["read"]) == (2, False, 11)
    assert not world.reader.view("daily", start=day(2), end=day(2)).settled
    outcome = world.batch((day(4), day(6)))
    assert outcome.problems == ["events keeps its answer for 2026-01-04: the raw records have expired."]
    assert (len(outcome.published["events"]), sum(by_day(world).values())) == (2, 11)


def test_a_new_view_says_which_periods_it_can_never_have(tmp_path):
    world = project(tmp_path)
    live(world, range(1, 9))
    world.apply(views={**VIEWS, "new": DAILY})
    world.batch()
    assert (sorted(by_day(world, "new")), expired(world, "new")) == ([3, 4, 5, 6, 7, 8], [(1, 3)])
    assert world.reader.view("new", start=day(3)).settled


@pytest.mark.parametrize("edit", [{"daily": DAILY.replace("GROUP", "WHERE id > 0 GROUP")}, {}])
def test_an_edit_that_would_lose_outliving_periods_must_be_confirmed(tmp_path, edit):
    world = project(tmp_path)
    live(world, range(1, 9))
    with pytest.raises(UsageError, match=r"cost the view daily 2 periods.*apply --yes"):
        world.apply(views={"short": DAILY, "total": VIEWS["total"], **edit})
    assert len(by_day(world)) == 8
    world.apply(discard=True)
    assert ("daily" in world.snapshot().definitions.views) == bool(edit)


def test_an_event_dated_2091_neither_expires_today_nor_keeps_its_file(tmp_path):
    world = project(tmp_path)
    world.commit(event(1, id=0), {"ts": "2091-01-01T00:00:00Z", "id": 2091})
    live(world, [1, 2])
    assert (by_day(world, "short")[2], expired(world, "short"), len(archived(world))) == (1, [], 4)
    live(world, [9])
    assert [b"2091" in record for record in archived(world)] == [False, True]
    assert len(world.batch((date(2091, 1, 1),) * 2).published["events"]) == 1


def test_old_events_stay_for_the_retention_after_they_arrive(tmp_path):
    world = on(project(tmp_path, short="99d"), 20)
    world.commit(event(1, id=1), event(1, id=1))
    world.upkeep()
    world.apply(sources={"events": events_source(COLUMNS, retention="5d", id="id")})
    on(world, 24).upkeep()
    world.batch()
    assert (by_day(world), len(archived(world))) == ({1: 1}, 2)
    on(world, 26).upkeep()
    assert (by_day(world), archived(world)) == ({1: 1}, [])


def test_rejects_expire_with_the_records_and_their_counts_stay(tmp_path):
    world = project(tmp_path)
    world.commit(event(1, v="secret"))
    live(world, [1, 8])
    answer = world.reader.rejects("events")
    assert (answer.rows.num_rows, [gap.reason for gap in answer.gaps]) == (0, ["expired"])
    assert world.counts() == {"read": 3, "accepted": 2, "duplicate": 0, "rejected": 1}


def test_a_rebuild_keeps_the_periods_that_it_cannot_recompute(tmp_path):
    world = project(tmp_path)
    live(world, range(1, 3))
    live(world, range(3, 11), batch=False)
    when = {"column": "ts", "sql": "ts + INTERVAL 1 HOUR"}
    world.apply(sources={"events": events_source(COLUMNS, retention="5d", time=when)})
    world.batch()
    assert (by_day(world), expired(world, "daily")) == (dict.fromkeys(range(1, 11), 1), [(1, 5)])
    assert (world.reader.view("daily", start=day(5)).settled, world.counts()["read"], diff(world)) == (True, 10, [])


def test_small_files_are_merged_by_day_and_the_first_copy_still_wins(tmp_path):
    world = project(tmp_path, id="id", retention="99d", replication=2)
    world.apply(views={**VIEWS, "sum": "SELECT sum(v) FROM events"})
    for number in (1, 2):
        for value in range(10):
            on(world, number).commit(event(1, id=value // 2, v=value * number))
            world.seal()
    before = archived(world)
    world.upkeep()
    files = world.snapshot().catalog("events").files
    assert ([file.records for file in files], archived(world)) == ([10, 10], before)
    assert [world.cluster.copies[file.name] for file in files] == [2, 2]
    world.batch()
    assert (world.rows('FROM "sum"'), world.counts()["duplicate"]) == ([(20,)], 15)

    world.apply(sources={"events": events_source(COLUMNS, id="id", replication=3)})
    world.upkeep()
    assert [world.cluster.copies[file.name] for file in files] == [3, 3]


def test_a_damaged_file_is_not_merged_away(tmp_path):
    world = project(tmp_path)
    for value in range(2):
        world.commit(event(1, id=value), event(1))
        world.seal()
    name = next(iter(world.cluster.files))
    world.cluster.files[name] = world.cluster.files[name].slice(1)
    with pytest.raises(TwintideError, match="have 3 records, and should have 4"):
        on(world, 2).upkeep()
    assert (len(world.snapshot().catalog("events").files), world.snapshot().manifest.pin) == (2, None)


@pytest.mark.parametrize("seed", range(8))
def test_whatever_has_not_expired_is_exact(tmp_path, seed):
    rng, world, sent, today = random.Random(seed), project(tmp_path), Counter(), 1
    for _ in range(40):
        today = min(28, today + rng.choice([0, 0, 1, 2]))
        days = [max(1, min(31, today - rng.choice([0, 0, 0, 1, 4, 7, -9]))) for _ in range(3)]
        sent.update(days)
        on(world, today).commit(*map(event, days))
        first = day(rng.randint(1, today))
        rng.choice([world.upkeep, world.upkeep, world.batch, world.seal, lambda at=first: world.batch((at, day(31)))])()
        (mark,) = [end for _, end in expired(world, "short")] or [1]
        assert mark <= max(1, today - 3)
        assert (by_day(world), by_day(world, "short")) == (sent, {n: count for n, count in sent.items() if n >= mark})
        assert world.counts()["read"] == sent.total()
    on(world, 99).upkeep()
    assert (archived(world), by_day(world), by_day(world, "short")) == ([], sent, {})


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Santiago", "Asia/Kathmandu", "America/Havana"])
@pytest.mark.parametrize("unit", ["day", "hour"])
def test_marks_fall_on_the_periods_that_events_get(zone, unit):
    instants = range(1_704_067_200, 1_704_067_200 + 366 * 86_400, 3 * 3600 + 1200)
    periods, _ = locate(connect(zone), unit, pa.chunked_array([[second * 10**6 for second in instants]]))
    assert [period_start(second, unit, zone) for second in instants] == periods.to_pylist()
