"""Applying new definitions over state that exists."""

import pytest

from tests.protocol.example import COLUMNS, DAILY, by_day, day, diff, event, gaps, project, settled
from tests.support.world import World, commit_topic, events_source
from twintide.batch.run import run_pinned
from twintide.batch.scope import Request
from twintide.core.protocol.collect import GRACE_MS, collect
from twintide.core.protocol.commit import Redefined, Writer
from twintide.core.protocol.pin import renew_pin, take_pin

LARGE = DAILY.replace("GROUP", "WHERE v > 5 GROUP")


@pytest.fixture
def world(tmp_path):
    """The first day is published, and only the stream has seen the second."""
    world = project(tmp_path)
    world.commit(event(1, v=1), event(1, v=9))
    world.batch()
    world.commit(event(2, v=1), event(2, v=9))
    return world


@pytest.mark.parametrize("name", ["large", "daily"], ids=["new", "edited"])
def test_a_view_starts_empty_and_is_building_until_a_run(world, name):
    world.apply(views={"daily": DAILY, name: LARGE})
    world.commit(event(2, v=9), event(3, v=9))
    assert (by_day(world, name), gaps(world, name)) == ({2: 1, 3: 1}, [("building", 1, 2)])
    world.batch()
    assert (by_day(world, name), settled(world, name)) == ({1: 1, 2: 2, 3: 1}, True)


def test_a_view_that_is_edited_back_does_not_get_its_old_state(world):
    world.apply(views={"daily": LARGE})
    world.commit(event(1, v=1))
    world.apply(views={"daily": DAILY})
    assert (by_day(world), gaps(world)) == ({}, [("building", 1, 2)])
    world.batch()
    assert by_day(world) == {1: 3, 2: 2}


@pytest.mark.parametrize(
    "sql", [f"{DAILY} HAVING n > 1", f"{DAILY} ORDER BY n DESC LIMIT 5", DAILY.replace("AS n", "AS events_seen")]
)
def test_an_edit_to_the_finish_keeps_state(world, sql):
    world.apply(views={"daily": sql})
    assert (by_day(world), gaps(world), world.snapshot().definitions.views["daily"].sql) == ({1: 2, 2: 2}, [], sql)


def test_a_changed_parser_is_stale_until_a_run(world):
    world.apply(sources={"events": events_source({**COLUMNS, "v": "bool"})})
    assert (by_day(world), gaps(world)) == ({1: 2, 2: 2}, [("stale", 1, 1)])
    world.batch()
    assert (by_day(world), settled(world), world.counts()["rejected"]) == ({1: 1, 2: 1}, True, 2)


def test_a_changed_reference_table_is_stale_only_for_the_views_that_use_it(tmp_path):
    (tmp_path / "homes.csv").write_text("k,country\na,CN\n")
    sql = "SELECT country, count(*) AS n FROM events LEFT JOIN homes USING (k) GROUP BY country"
    tables = {"homes": {"files": "homes.csv", "key": "k"}}
    world = World(tmp_path, {"events": events_source(COLUMNS)}, {"daily": DAILY, "countries": sql}, tables=tables)
    world.commit(event(k="a"), event(k="b"))
    world.batch()
    (tmp_path / "homes.csv").write_text("k,country\na,CN\nb,SG\n")
    world.apply()
    assert (dict(world.rows("FROM countries")), gaps(world, "countries")) == ({"CN": 1, None: 1}, [("stale", 1, 1)])
    assert settled(world)
    world.batch()
    assert (dict(world.rows("FROM countries")), settled(world, "countries")) == ({"CN": 1, "SG": 1}, True)
    assert diff(world, "countries") == [("added", "SG", None, 1), ("removed", None, 1, None)]


def test_a_changed_zone_moves_events_and_rejects(world):
    world.commit(event(2, at="16:00:00"), b"{")
    world.apply(timezone="Asia/Shanghai")
    world.commit(b"}")
    assert world.reader.rejects("events").rows.num_rows == 2
    world.batch()
    assert (by_day(world), settled(world), world.counts()["read"]) == ({1: 2, 2: 2, 3: 1}, True, 7)


def test_a_commit_made_with_old_definitions_is_refused(world):
    writer = Writer.claim(world.objects)
    world.apply(views={"daily": LARGE})
    world.send(event(3, v=1))
    with pytest.raises(Redefined):
        commit_topic(writer, world.cluster, "events")
    writer.reclaim()
    assert commit_topic(writer, world.cluster, "events") == 1


def test_a_long_run_outlives_the_edit_of_one_view(world):
    world.apply(views={"daily": DAILY, "other": DAILY})
    pinned = take_pin(world.objects)
    world.apply(views={"daily": LARGE, "other": DAILY})
    for _ in range(3):
        world.time += GRACE_MS + 1
        renew_pin(pinned)
        assert collect(world.objects, world.cluster)
    run_pinned(pinned, world.cluster, Request((day(1), day(2))))
    assert (by_day(world, "other"), settled(world, "other")) == ({1: 2, 2: 2}, True)
    assert (by_day(world), gaps(world)) == ({}, [("building", 1, 2)])


def test_a_source_that_is_taken_out_and_put_back_reads_nothing_twice(world):
    world.apply(sources={"other": events_source(COLUMNS, kafka={"topic": "other"})}, views={})
    world.batch(), world.collect(), world.collect()
    world.apply(sources={"events": events_source(COLUMNS)}, views={"daily": DAILY})
    world.commit(event(3))
    world.batch()
    assert (by_day(world), settled(world)) == ({1: 2, 2: 2, 3: 1}, True)


def test_a_day_that_events_will_move_to_is_not_a_settled_zero(tmp_path):
    def source(sql):
        return {"events": events_source({}, time={"column": "moment", "sql": sql})}

    world = World(
        tmp_path, source("ts"), {"daily": "SELECT moment::date AS day, count(*) AS n FROM events GROUP BY ALL"}
    )
    world.commit({"ts": "2026-01-01T10:00:00Z"})
    world.batch()
    world.apply(sources=source("ts + INTERVAL 1 DAY"))
    before = world.reader.view("daily", start="2026-01-02")
    assert (before.settled, [gap.reason for gap in before.gaps]) == (False, ["stale"])
    world.batch()
    after = world.reader.view("daily", start="2026-01-02")
    assert (after.settled, after.rows["n"].to_pylist()) == (True, [1])
