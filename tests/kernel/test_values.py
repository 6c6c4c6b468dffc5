"""Values that systems like this get wrong, as the stream answers and again as the batch layer does."""

from datetime import date, datetime

import pytest

from tests.support.world import World, as_tuples, events_source
from twintide.core.errors import TwintideError

NOON = "2026-03-01T12:00:00Z"


def layers(root, columns, views, records, **settings):
    world = World(root, {"events": events_source(columns)}, views, **settings)
    for record in records:
        world.commit({"ts": NOON, **record})
    yield world
    world.batch()
    assert not any(world.snapshot().speed_pieces(name) for name in views)
    yield world


def rows(world, view="v", **selection):
    return as_tuples(world.reader.view(view, **selection).rows)


def test_days_follow_the_zone(tmp_path):
    views = {"v": "SELECT ts::date AS day, count(*) AS n FROM events GROUP BY ALL"}
    records = [{"ts": "2026-03-01T15:59:59Z"}, {"ts": "2026-03-01T16:00:00Z"}]
    for world in layers(tmp_path, {}, views, records, timezone="Asia/Shanghai"):
        assert rows(world) == [(date(2026, 3, 1), 1), (date(2026, 3, 2), 1)]


def test_the_repeated_hour_is_two_hours_of_one_day(tmp_path):
    views = {"v": "SELECT date_trunc('hour', ts) AS hour, count(*) AS n FROM events GROUP BY ALL"}
    records = [{"ts": "2024-10-27T00:30:00Z"}, {"ts": "2024-10-27T01:30:00Z"}]
    for world in layers(tmp_path, {}, views, records, timezone="Europe/Berlin"):
        hours = [(hour.isoformat(), n) for hour, n in rows(world)]
        assert hours == [("2024-10-27T02:00:00+02:00", 1), ("2024-10-27T02:00:00+01:00", 1)]
        assert rows(world, grain="day") == [(datetime.fromisoformat("2024-10-27T00:00+02:00"), 2)]


def test_an_event_far_in_the_future_leaves_today_whole(tmp_path):
    views = {"v": "SELECT ts::date AS day, count(*) AS n FROM events GROUP BY ALL"}
    for world in layers(tmp_path, {}, views, [{}, {"ts": "2091-03-01T12:00:00Z"}, {}]):
        assert rows(world) == [(date(2026, 3, 1), 2), (date(2091, 3, 1), 1)]
        assert rows(world, start="2026-03-01", end="2026-03-01") == [(date(2026, 3, 1), 2)]


def test_null_empty_and_the_word_null_are_three_keys(tmp_path):
    views = {"v": "SELECT k, count(*) AS n FROM events GROUP BY k"}
    for world in layers(tmp_path, {"k": "varchar"}, views, [{"k": None}, {"k": ""}, {"k": "null"}, {}]):
        assert rows(world) == [("", 1), ("null", 1), (None, 2)]


def test_keys_with_separators_and_quotes_stay_apart(tmp_path):
    keys = [("a|b", "c"), ("a", "b|c"), ("o'neil", 'say "hi"'), ("a\0", "c")]
    views = {"v": "SELECT a, b, count(*) AS n FROM events GROUP BY ALL"}
    for world in layers(tmp_path, {"a": "varchar", "b": "varchar"}, views, [{"a": a, "b": b} for a, b in keys]):
        for a, b in keys:
            assert rows(world, where={"a": a, "b": b}) == [(a, b, 1)]
            assert world.rows("FROM v WHERE a = $a AND b = $b", a=a, b=b) == [(a, b, 1)]


def test_what_is_no_integer_is_rejected_with_the_reason(tmp_path):
    records = [{"n": "abc"}, {"n": 1.7}, {"n": 17850.0}]
    for world in layers(tmp_path, {"n": "integer"}, {"v": "SELECT n FROM events"}, records):
        assert rows(world) == [(17850,)]
        reasons = world.reader.rejects("events").rows["reason"].to_pylist()
        assert reasons == ['n: "abc" is not a valid integer', 'n: "1.7" is not a valid integer']


def test_a_sum_outgrows_its_column(tmp_path):
    for world in layers(tmp_path, {"n": "bigint"}, {"v": "SELECT sum(n) AS s FROM events"}, [{"n": 2**63 - 1}] * 3):
        assert rows(world) == [(3 * (2**63 - 1),)]


@pytest.mark.parametrize("total", ["sum(n)", "sum(n::hugeint)"])
@pytest.mark.parametrize(("digit", "count"), [("6", 2), ("9", 2), ("9", 4)])
def test_a_sum_that_overflows_is_never_plausible(tmp_path, total, digit, count):
    views = {"v": f"SELECT {total} AS s FROM events"}
    for world in layers(tmp_path, {"n": "decimal(38,0)"}, views, [{"n": digit * 38}] * count):
        try:
            answer = world.reader.view("v")
        except TwintideError as error:
            assert "range" in str(error) or "overflow" in str(error).lower()
        else:
            assert answer.gaps or as_tuples(answer.rows) == [(int(digit * 38) * count,)]


@pytest.mark.parametrize(
    ("sql", "bad"),
    [
        ("SELECT sum(k::int) AS s FROM events", 1),
        ("SELECT sum(k::int) AS s FROM events", 300),
        ("SELECT sum(length(k)) * 4 AS s FROM events WHERE k::int > 0", 300),
        ("SELECT sum(digit) AS s FROM events JOIN digits ON k::int = digit", 6),
    ],
)
def test_an_expression_that_raises_costs_one_view_those_records(tmp_path, sql, bad):
    (tmp_path / "digits.csv").write_text("digit\n3\n5\n")
    views = {"v": sql, "whole": "SELECT count(*) AS n FROM events"}
    world = World(tmp_path, {"events": events_source({"k": "varchar"})}, views, tables={"digits": {"files": "*.csv"}})
    world.cluster.slots = 1
    half = ["oops"] * (bad // 2)
    world.commit(*({"ts": NOON, "k": k} for k in [*half, "3", "oops", "5", *half[1:]]))
    for step in (world.seal, world.batch):
        step()
        answer = world.reader.view("v")
        [gap] = answer.gaps
        assert (as_tuples(answer.rows), answer.settled, gap.reason) == ([(8,)], False, "failed")
        assert f"failed on {bad} event" in gap.detail and "'oops'" in gap.detail
        assert rows(world, "whole") == [(bad + 2,)]
