"""Columns by path, lists, computed columns, and numbers and dates as they are written."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.support.samples import DAY, previewed, read, source
from tests.support.world import World, events_source
from twintide.core.errors import UsageError
from twintide.core.inputs import records
from twintide.core.inputs.files import Unreadable
from twintide.core.kernel.nesting import MOST_DEPTH


def lines(*objects):
    return "\n".join(json.dumps({"ts": DAY, **each}) for each in objects)


def test_paths_and_lists():
    columns = {
        "city": {"type": "varchar", "field": "user.address.city"},
        "first": {"type": "integer", "field": "items[0].n"},
        "all": {"type": "integer[]", "field": "items[*].n"},
        "dotted": {"type": "varchar", "field": 'user."a.b"'},
        "a.b": "varchar",
        "tags": "varchar[]",
    }
    whole = {
        "user": {"address": {"city": "Oslo"}, "a.b": 1},
        "items": [{"n": 1}, {"n": "2"}],
        "a.b": "x",
        "tags": [3, None],
    }
    assert read(lines(whole, {"user": 5}, {"items": [{}, {"n": 1.5}]}, {"tags": "x"}), "json", columns) == (
        [("Oslo", 1, [1, 2], "1", "x", ["3", None]), (None, None, [], None, None, None)],
        ['all: "[1.5]" is not a valid integer[]', 'tags: "x" is not a valid varchar[]'],
    )


@pytest.mark.parametrize(("field", "value"), [("a.b", '{"b": %s}'), ("a[1]", "[1, %s]")])
def test_a_nested_decimal_keeps_its_digits(field, value):
    number = "1234567890123456.789012"
    text = f'{{"ts": "{DAY}", "a": {value % number}}}'
    assert read(text, "json", {"n": {"type": "decimal(38,6)", "field": field}}) == ([(Decimal(number),)], [])


def test_nesting_has_a_limit():
    def nested(depth):
        return f'{{"ts": "{DAY}", "n": {depth}, "s": "{"[" * 600}", "x": {"[" * (depth - 1)}{"]" * (depth - 1)}}}'

    text = "\n".join(map(nested, [MOST_DEPTH, MOST_DEPTH + 1, 1_000_000]))
    assert read(text, "json", {"n": "integer"}) == ([(MOST_DEPTH,)], ["the record is nested over 256 deep"] * 2)


@pytest.mark.parametrize("step", [5, 64, 1 << 20])
@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"separators": (",", ":")}])
def test_a_file_that_is_one_array(monkeypatch, step, style):
    monkeypatch.setattr(records, "READ_BYTES", step)
    texts = ["a", '],"{', "\\", '\\"', "中"]
    array = json.dumps([{"ts": DAY, "s": each, "x": [{}, [1, 2]]} for each in texts], ensure_ascii=False, **style)
    rows = [(each,) for each in texts]
    assert read(f"\ufeff{array}\r\n", "json", {"s": "varchar"}) == (rows, [])
    assert read(f"{array}\n{array}", "json", {"s": "varchar"}) == (rows * 2, [])
    assert read("[ ]", "json") == ([], [])
    found, reasons = read(array[:-9], "json", {"s": "varchar"})
    assert (found, len(reasons)) == (rows[:-1], 1)


def test_what_is_inside_an_element_that_is_too_long_is_not_taken_for_events(monkeypatch):
    monkeypatch.setattr(records, "READ_BYTES", 64)
    monkeypatch.setattr(records, "MOST_RECORD_BYTES", 64)
    with pytest.raises(Unreadable, match="element 2 is too long"):
        read(json.dumps([{"ts": DAY}, {"ts": DAY, "more": [{"ts": DAY}] * 50}]), "json")


def test_views_use_lists_in_both_layers(tmp_path):
    views = {"tagged": "SELECT tags, sum(list_sum(ns)) AS n FROM events WHERE 'a' IN tags GROUP BY ALL"}
    world = World(tmp_path, {"events": events_source({"tags": "varchar[]", "ns": "integer[]"})}, views)
    world.commit(*({"ts": DAY, "tags": tags, "ns": [1, 2]} for tags in (["a", "b"], ["a", "b"], ["c"], None)))
    assert world.rows("FROM tagged") == [(["a", "b"], 6)]
    world.batch()
    assert world.rows("FROM tagged") == [(["a", "b"], 6)]


@pytest.mark.parametrize("delimiter", ["||", "@#$", "\x01", "、", " - "])
def test_any_delimiter(delimiter):
    rows = [["n", "ts", "Some Name"], ["1", DAY, "a|b"], ["2", DAY, f'"c{delimiter}""\nd"'], ["", "", ""]]
    columns = {"name": {"type": "varchar", "field": "some name"}, "n": "integer"}
    text = "\n".join(map(delimiter.join, rows))
    assert read(text, {"type": "csv", "delimiter": delimiter}, columns) == ([("a|b", 1), (f'c{delimiter}"\nd', 2)], [])


def test_computed_columns_build_on_each_other():
    columns = {
        "text": "varchar",
        "n": {"type": "integer", "sql": "text::integer"},
        "twice": {"type": "bigint", "sql": "2 * n -- a remark"},
        "line": {"type": "integer", "metadata": "offset"},
        "after": "varchar",
    }
    assert read(f"{DAY},4,a\n{DAY},,b\n{DAY},x,c", {"type": "csv", "header": False}, columns) == (
        [("4", 4, 8, 1, "a"), (None, None, None, 2, "b")],
        ["n can't be computed from this record"],
    )
    for sql, fault in [("random()", r"columns\.n\.sql"), ("later", r"columns\.n: .*later")]:
        with pytest.raises(UsageError, match=fault):
            read("", "json", {"n": {"type": "double", "sql": sql}, "later": {"type": "double", "sql": "1"}})


def test_the_clock_follows_what_a_computed_time_is_made_from():
    def clock(**changes):
        columns = {"a": "bigint", "z": "bigint", "b": {"type": "bigint", "sql": "a + 1"}} | changes
        return source("json", columns, time={"column": "when", "sql": "make_timestamp(b)"}).clock("UTC")

    assert clock() == clock(z="integer") != clock(a={"type": "bigint", "field": "z"})


@pytest.mark.parametrize(
    ("marks", "texts", "refused"),
    [
        ({"thousands": ","}, ["1,234.5", "1234.5"], ["12,34.5", "0,123"]),
        ({"decimal": ","}, ["1234,5"], ["1.234", "1.234,5"]),
        ({"decimal": ",", "thousands": "."}, ["1.234,5", "1234,50"], ["1234.5"]),
        ({"decimal": ",", "thousands": " "}, ["1 234,5", "1\xa0234,5"], ["12 34"]),
    ],
)
def test_marks_in_numbers(marks, texts, refused):
    text = "ts;n\n" + "".join(f"{DAY};{each}\n" for each in [*texts, *refused])
    for kind in ("decimal(9,2)", "double"):
        rows, reasons = read(text, {"type": "csv", **marks}, {"n": kind})
        assert (rows, len(reasons)) == ([(1234.5,)] * len(texts), len(refused))


@pytest.mark.parametrize(
    ("column", "value", "hint"),
    [
        ("integer", "1,234", 'decimal: "," or thousands: ","'),
        ("date", "03/04/2026", "whether the day or the month is first, with a format"),
        ("timestamp", "03.04.2026 9:05", "whether the day or the month is first, with a format"),
        ("timestamp", 1772359200, "it looks like format: epoch_s"),
        ({"type": "timestamp", "format": "epoch_ms"}, 1772359200, "it looks like format: epoch_s"),
        ({"type": "timestamp", "format": "epoch_s"}, 1772359200000, "it looks like format: epoch_ms"),
        ({"type": "timestamp", "format": "epoch_ms"}, 1772359200000000, "it looks like format: epoch_us"),
        ({"type": "timestamp", "format": "epoch_s"}, 0, "in 1970"),
    ],
)
def test_an_ambiguous_value_names_the_setting(column, value, hint):
    rows, (reason,) = read(lines({"v": value}), "json", {"v": column})
    assert not rows and reason.startswith(f'v: "{value}" is not a') and hint in reason


def test_any_time_or_date_can_have_a_format():
    columns = {"d": {"type": "date", "format": "%d/%m/%Y"}, "t": {"type": "timestamp", "format": "epoch_ms"}}
    assert read(lines({"d": "03/04/2026", "t": 1772359200000}), "json", columns) == (
        [(date(2026, 4, 3), datetime(2026, 3, 1, 10, tzinfo=UTC))],
        [],
    )


def test_the_commonest_reason_is_given_only_if_nearly_all_is_rejected():
    spec, bad = source("json", {"n": "integer"}), "x\ny\n" + lines(*({"n": f"a{n}"} for n in range(7)))
    assert previewed(f"{bad}\n{lines({})}", spec).reason == 'n: "a0" is not a valid integer'
    assert previewed(f"{bad}\n{lines({}, {})}", spec).reason == ""
