"""A view's rows by name."""

from datetime import date

import pytest

from tests.support.world import as_tuples
from twintide.core.errors import UsageError


def pick(answer, *columns):
    return as_tuples(answer.rows.select(columns))


def test_a_roll_up_merges_state_and_not_finished_values(shop):
    by_country = shop.reader.view("hourly", by=["country"])
    assert as_tuples(by_country.rows) == [("CN", 4, 2, 5.0), ("SG", 3, 2, 10.0)]
    assert as_tuples(shop.reader.view("hourly", by=[]).rows) == [(7, 3, 50 / 7)]
    days = shop.reader.view("hourly", by=[], grain="day")
    assert [(hour.isoformat(), users) for hour, users in pick(days, "hour", "users")] == [
        ("2026-03-01T00:00:00+08:00", 2),
        ("2026-03-02T00:00:00+08:00", 2),
    ]
    assert pick(shop.reader.view("daily", grain="month"), "day", "amount") == [(date(2026, 3, 1), a) for a in (20, 30)]


def test_filters_on_keys_come_before_a_roll_up_and_others_after(shop):
    assert pick(shop.reader.view("hourly", where={"shop": [1, 3]}, by=["country"]), "n") == [(2,), (3,)]
    assert pick(shop.reader.view("hourly", where={"N": 4}, by=["Country"]), "country") == [("CN",)]


def test_a_limit_comes_before_filters_and_after_a_roll_up(shop):
    assert as_tuples(shop.reader.view("top").rows) == [("SG", 1, 3)]
    assert as_tuples(shop.reader.view("top", where={"country": "CN"}).rows) == []
    assert shop.rows("FROM top WHERE country = 'CN'") == []
    assert as_tuples(shop.reader.view("top", by=["country"]).rows) == [("CN", 4)]


@pytest.mark.parametrize(
    ("start", "end", "events", "settled"),
    [
        ("2026-03-01", "2026-03-01", 4, True),
        (date(2026, 3, 1), date(2026, 3, 2), 7, False),
        (None, "2026-03-02T00:00", 4, True),
        ("2026-03-01 10:00", "2026-03-02T01:00:00", 4, False),
        ("2026-03-01T16:00:00Z", None, 3, False),
    ],
)
def test_a_range_decides_the_rows_and_whether_they_are_settled(shop, start, end, events, settled):
    answer = shop.reader.view("hourly", start=start, end=end, by=[])
    assert (pick(answer, "n"), answer.settled) == ([(events,)], settled)


@pytest.mark.parametrize(
    ("view", "options", "message"),
    [
        ("hourly", {"start": "2026-03-01T09:30"}, "would cut the bucket"),
        ("weekly", {"end": "2026-03-03"}, "would cut the bucket"),
        ("daily", {"start": "yesterday"}, "from must be a date or time"),
        ("daily", {"grain": "hour"}, "don't fit into hours"),
        ("weekly", {"grain": "month"}, "don't fit into months"),
        ("daily", {"grain": "days"}, "Did you mean day?"),
        ("daily", {"by": ["amount"]}, "Its keys are: day, country"),
        ("daily", {"where": {"contry": "SG"}}, "Did you mean country?"),
        ("hourly", {"where": {"shop": "1.7"}}, "'1.7' isn't"),
        ("latest", {"start": "2026-03-01"}, "has no time column"),
    ],
)
def test_what_cannot_be_answered_is_refused(shop, view, options, message):
    with pytest.raises(UsageError) as refusal:
        shop.reader.view(view, **options)
    assert message in str(refusal.value)


def test_a_filters_value_stays_a_value(shop):
    assert shop.reader.view("daily", where={"country": "SG' OR '1'='1"}).rows.num_rows == 0
