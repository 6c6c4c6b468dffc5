"""Where the batch layer and the stream meet."""

import json

import pytest

from tests.protocol.example import COLUMNS, DAILY, by_day, day, diff, event, project, settled
from tests.support.world import World, events_source

LATEST = "SELECT id, arg_max(k, ts) AS cell FROM events GROUP BY id"


def layered(root, sql, batch, stream):
    world = project(root, answer=sql)
    world.commit(*batch)
    world.batch()
    world.commit(*stream)
    return world


def assert_before_and_after_a_run(world, rows):
    assert (world.rows("FROM answer"), settled(world, "answer")) == (rows, False)
    world.batch()
    assert (world.rows("FROM answer"), settled(world, "answer")) == (rows, True)
    assert diff(world, "answer") == []


def test_a_visitor_in_both_layers_counts_once(tmp_path):
    sql = "SELECT count(DISTINCT k) AS n FROM events"
    world = layered(tmp_path, sql, [event(k="a"), event(k="b")], [event(k="b"), event(k="c")])
    assert_before_and_after_a_run(world, [(3,)])


def test_an_average_weighs_events_and_not_layers(tmp_path):
    world = layered(tmp_path, "SELECT avg(v) AS mean FROM events", [event(v=10)] * 3, [event(v=100)])
    assert_before_and_after_a_run(world, [(32.5,)])


@pytest.mark.parametrize("clause", ["ORDER BY n DESC LIMIT 1", "HAVING n > 15"])
def test_the_top_page_leads_in_neither_layer(tmp_path, clause):
    sql = f"SELECT k, sum(v) AS n FROM events GROUP BY k {clause}"
    world = layered(tmp_path, sql, [event(k="A", v=10), event(k="C", v=9)], [event(k="B", v=10), event(k="C", v=9)])
    assert_before_and_after_a_run(world, [("C", 18)])


def test_a_reader_sees_the_same_count_at_every_write_of_a_run(tmp_path, monkeypatch):
    world = project(tmp_path)
    world.commit(event(), event(), event())
    seen = []

    def polling(write):
        def polled(*arguments):
            result = write(*arguments)
            seen.append((by_day(world)[1], settled(world)))
            return result

        return polled

    for name in ("put", "swap_manifest"):
        monkeypatch.setattr(world.store, name, polling(getattr(world.store, name)))
    world.batch()
    assert set(seen) == {(3, False), (3, True)}


def test_days_that_came_from_files_need_no_speed_segment(tmp_path):
    (tmp_path / "old.json").write_text("".join(json.dumps(event(on)) + "\n" for on in (1, 2, 2)))
    world = World(tmp_path, {"events": events_source(COLUMNS, files="*.json")}, {"daily": DAILY})
    world.commit()
    world.batch()
    assert (by_day(world), settled(world), world.snapshot().manifest.speed) == ({1: 1, 2: 2}, True, ())


def test_a_late_event_counts_at_once_and_once(tmp_path):
    world = layered(tmp_path, f"{DAILY} ORDER BY day", [event(1), event(2)], [event(1)])
    assert_before_and_after_a_run(world, [(day(1), 2), (day(2), 1)])


def test_an_older_event_that_comes_last_does_not_win(tmp_path):
    moves = [event(1, id=7, k="X"), event(3, id=7, k="Y")]
    assert_before_and_after_a_run(layered(tmp_path, LATEST, moves, [event(2, id=7, k="X")]), [(7, "Y")])


@pytest.mark.parametrize("cells", ["XY", "YX"])
def test_a_tie_in_time_has_the_same_winner_in_any_order(tmp_path, cells):
    first, second = ([event(id=7, k=cell)] for cell in cells)
    assert_before_and_after_a_run(layered(tmp_path, LATEST, first, second), [(7, "Y")])


def test_a_resent_event_is_corrected_and_the_diff_shows_it(tmp_path):
    world = project(tmp_path, id="id")
    world.commit(event(1, id=1), event(2, id=2))
    world.batch()
    world.commit(event(1, id=1))
    assert (by_day(world), settled(world)) == ({1: 2, 2: 1}, False)
    world.batch()
    world.commit(event(1, id=3))
    world.collect(), world.collect()
    assert by_day(world) == {1: 2, 2: 1}
    assert diff(world) == [("changed", day(1), 2, 1)]
    assert world.counts() == {"read": 4, "accepted": 3, "duplicate": 1, "rejected": 0}


def test_a_parser_fix_removes_a_key(tmp_path):
    world = project(tmp_path, keys="SELECT k, count(*) AS n FROM events WHERE k IS NOT NULL GROUP BY k")
    world.commit(event(k="a"), event(k="n/a"))
    world.batch()
    world.apply(sources={"events": events_source(COLUMNS, format={"type": "json", "nulls": ["n/a"]})})
    world.batch()
    assert world.rows("FROM keys") == [("a", 1)]
    assert diff(world, "keys") == [("removed", "n/a", 1, None)]


@pytest.mark.parametrize("published", [True, False])
def test_a_parser_fix_moves_events_to_another_day(tmp_path, published):
    def sources(sql):
        return {"events": events_source(COLUMNS, time={"column": "moment", "sql": sql})}

    world = World(tmp_path, sources("ts"), {"daily": DAILY.replace("ts::", "moment::")})
    world.commit(event(1))
    if published:
        world.batch()
    world.apply(sources=sources("ts + INTERVAL 1 DAY"))
    world.batch(days=(day(9), day(9)))
    assert (by_day(world), settled(world), world.counts()["read"]) == ({2: 1}, True, 1)
    assert diff(world) == [("removed", day(1), 1, None), ("added", day(2), None, 1)]


def test_a_row_rebuilt_twice_in_a_millisecond_has_the_last_value(tmp_path):
    world = project(tmp_path)
    frozen = world.objects.clock()
    for _ in range(2):
        world.commit(event())
        world.batch()
    assert (world.objects.clock(), by_day(world)) == (frozen, {1: 2})


def test_the_layers_meet_in_a_zone_other_than_utc(tmp_path):
    sql = "SELECT date_trunc('hour', ts) AS hour, arg_max(k, ts) AS k, count(*) AS n FROM events GROUP BY ALL"
    world = project(tmp_path, timezone="Asia/Shanghai", answer=sql)
    world.commit(event(at="16:00:00", k="a"))
    world.batch()
    world.commit(event(at="16:30:00", k="b"))
    [(hour, k, n)] = world.rows("FROM answer")
    assert (hour.isoformat(), k, n) == ("2026-01-02T00:00:00+08:00", "b", 2)
