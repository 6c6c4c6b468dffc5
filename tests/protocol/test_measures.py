"""The built-in measures, and what holding a period back does."""

from datetime import UTC, datetime

import pytest

from tests.protocol.example import COLUMNS, DAILY, by_day, day, event, gaps
from tests.support.world import World, events_source
from twintide.core.kernel import merge
from twintide.serving.status import status

VIEWS = {"daily": DAILY, "total": "SELECT sum(v) AS v FROM events"}
BAD = event(2, id=0, v="x")


def project(root, views=VIEWS, view_settings=None, **source):
    return World(root, {"events": events_source(COLUMNS, id="id", **source)}, views, view_settings=view_settings)


def report(world):
    return status(world.snapshot(), periods=None)["sources"]["events"]


def measures(world, subject):
    return {each["period"][-2:]: each["value"] for each in report(world)["checks"] if each["subject"] == subject}


def resent_on_three_days(world):
    world.commit(*(event(on, id=on, v=on) for on in (1, 1, 2, 2, 3, 3)), BAD)


def test_measures_only_report_unless_they_have_a_threshold(tmp_path):
    world = project(tmp_path)
    resent_on_three_days(world)
    assert (world.batch().problems, by_day(world)) == ([], {1: 1, 2: 1, 3: 1})
    assert measures(world, "events") == {"01": 0, "02": 1 / 3, "03": 0}
    assert measures(world, "daily") == dict.fromkeys(["01", "02", "03"], 0.5)
    assert {each["outcome"] for each in report(world)["checks"]} == {"noted"}


def test_a_failed_period_keeps_its_answer_in_every_view_while_its_neighbours_publish(tmp_path):
    world = project(tmp_path, max_reject_share=0.1)
    resent_on_three_days(world)
    problem, _ = world.batch().problems
    assert problem == "2026-01-02 of events is held back: events failed reject_share(max=0.1): 0.3333, 1 of 3 records."
    assert (by_day(world), world.rows("FROM total"), gaps(world)) == ({1: 1, 2: 2, 3: 1}, [(8,)], [("failed", 2, 2)])
    assert (report(world)["held"], world.reader.view("daily", start=day(3)).settled) == (["2026-01-02"], True)
    world.collect(), world.collect()

    world.apply(
        sources={"events": events_source({**COLUMNS, "v": "string"}, id="id", max_reject_share=0.1)},
        views={"daily": DAILY},
    )
    assert (world.batch().problems, by_day(world), gaps(world), report(world)["held"]) == (
        [],
        {1: 1, 2: 2, 3: 1},
        [],
        [],
    )


def test_an_override_is_recorded_and_stands_until_the_failure_changes(tmp_path):
    world = project(tmp_path, max_reject_share=0.1)
    resent_on_three_days(world)
    assert world.batch(waiver=("operator", "known outage")).problems == []
    assert (by_day(world)[2], world.batch((day(1), day(3))).problems) == (1, [])
    world.commit(BAD)
    assert world.batch().problems
    (override,) = report(world)["overrides"]
    assert override.items() >= {"period": "2026-01-02", "by": "operator", "reason": "known outage"}.items()


def test_a_backfill_of_one_view_does_not_release_what_another_view_holds(tmp_path):
    world = project(tmp_path, view_settings={"total": {"max_drift": 0.2}})
    world.commit(event(1, id=1, v=5), event(1, id=1, v=5))
    assert "total failed drift(max=0.2): 0.5" in world.batch().problems[0]
    assert (bool(world.batch((day(1), day(1)), ("daily",)).problems), by_day(world)) == (True, {1: 2})


def test_a_settled_period_that_a_backfill_held_back_is_tried_again(tmp_path):
    world = project(tmp_path)
    resent_on_three_days(world)
    world.batch()
    world.apply(sources={"events": events_source(COLUMNS, id="id", max_reject_share=0)})
    assert world.batch((day(2), day(2))).problems
    world.apply(sources={"events": events_source(COLUMNS, id="id")})
    assert (len(world.batch().published["events"]), gaps(world)) == (1, [])


def test_a_rebuild_is_held_back_as_a_whole(tmp_path):
    world = project(tmp_path)
    world.commit(event(1, id=1), event(2, id=2), event(3, id=3, v="x"))
    world.batch()
    later = {"column": "ts", "sql": "ts + INTERVAL 1 DAY"}
    world.apply(sources={"events": events_source(COLUMNS, id="id", time=later, max_reject_share=0.5)})
    assert (bool(world.batch().problems), by_day(world)) == (True, {1: 1, 2: 1})
    assert (world.batch(waiver=("operator", "fine")).problems, by_day(world), gaps(world)) == ([], {2: 1, 3: 1}, [])


@pytest.mark.parametrize(
    ("aggregate", "drift"),
    [
        ("count(*)", 1 / 5),
        ("sum(v)", 90 / 100),
        ("sum(v / 10)", 9 / 10),
        ("min(v)", 0),
        ("max(v)", 88 / 94),
        ("count(DISTINCT v)", 1 / 5),
        ("arg_max(id, v)", 1 / 2),
        ("max(v::VARCHAR)", 1 / 2),
    ],
)
@pytest.mark.parametrize("task_rows", [1, merge.TASK_ROWS])
def test_drift_measures_each_kind_of_aggregate(tmp_path, monkeypatch, aggregate, drift, task_rows):
    monkeypatch.setattr(merge, "TASK_ROWS", task_rows)
    monkeypatch.setattr("twintide.core.state.tiles.TILE_BYTES", 1)
    world = project(tmp_path, {"by_k": f"SELECT k, {aggregate} AS x FROM events GROUP BY k"})
    world.commit(*(event(id=v, k="ab"[v > 2], v=v) for v in (1, 2, 3, 4)))
    world.commit(event(id=1, k="a", v=90))
    world.batch()
    assert measures(world, "by_k") == {"01": pytest.approx(drift)}


def test_a_view_that_is_still_building_has_no_drift(tmp_path):
    world = project(tmp_path, {"daily": DAILY})
    world.commit(event(id=1, v=1))
    world.apply(views=VIEWS, view_settings={"total": {"max_drift": 0}})
    assert (world.batch().problems, measures(world, "total")) == ([], {})


def test_status_shows_the_newest_real_period(tmp_path):
    world = project(tmp_path)
    world.commit(event(1, id=1), event(2, id=2), {"ts": datetime(2091, 1, 1, tzinfo=UTC).isoformat(), "id": 3})
    world.batch()
    assert {each["period"] for each in status(world.snapshot())["sources"]["events"]["checks"]} == {"2026-01-02"}
