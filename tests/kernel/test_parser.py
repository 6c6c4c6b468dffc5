import json
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache

import pyarrow as pa
import pytest

from tests.support.world import World, events_source
from twintide.core.engine import PERIOD, connect
from twintide.core.kernel import parser, texts
from twintide.core.kernel.parser import RECORDS, Parser
from twintide.core.project.spec import Source

DAY = "2026-03-01"
TEN = datetime(2026, 3, 1, 10, tzinfo=UTC)
REJECTED = "rejected"
engine = cache(lambda: connect("Asia/Shanghai", threads=1))


def parsed(values, columns=None, header=None, **settings):
    rows = [
        {"value": v.encode() if isinstance(v, str) else v, "header": header, "position": n, "stamp": TEN}
        for n, v in enumerate(values)
    ]
    source = Source(**events_source(columns or {}, **settings))
    [found] = Parser(engine(), source).parse(pa.Table.from_pylist(rows, RECORDS), ("position",))
    return found


def outcomes(values, column, columns=None, **settings):
    """For each record, its value in the column or the reason that it has none."""
    found = parsed(values, columns, **settings)
    each = [(row["__position"], row[column]) for row in found.events.to_pylist()]
    each += [(row["position"], f"! {row['reason']}") for row in found.rejects.to_pylist()]
    assert sorted(n for n, _ in each) == list(range(len(values)))
    return [outcome for _, outcome in sorted(each)]


def by_text(texts, found):
    return {text: REJECTED if str(each).startswith("! ") else each for text, each in zip(texts, found, strict=True)}


def bad(*texts):
    return dict.fromkeys(texts, REJECTED)


NUMBERS = {
    "integer": {"0": 0, "-5": -5, "17850.0": 17850, "1e3": 1000, "1.5e1": 15, "1.2345678E7": 12345678}
    | {"1.250000e+02": 125, "2147483647": 2**31 - 1}
    | bad("1.7", "1.5", "1e-1", "2147483648", "true", "1.0000001"),
    "bigint": {"9223372036854775807": 2**63 - 1, "9007199254740993.0": 2**53 + 1, "-9223372036854775808": -(2**63)}
    | bad("9223372036854775808", "1.23457E+11", "1e30", "9007199254740992.5"),
    "ubigint": {"18446744073709551615": 2**64 - 1} | bad("-1", "18446744073709551616"),
    "decimal(5,2)": {"1.1": Decimal("1.1"), "-999.99": Decimal("-999.99"), "1.500": Decimal("1.5")}
    | {"25e-2": Decimal("0.25")}
    | bad("1.005", "1000", "1e-3", "999.995"),
    "decimal(38,18)": {
        text: Decimal(text)
        for text in ("12345678901234567890.123456789012345678", "0.100000000000000001", "5.000000000000000001", "1e-7")
    }
    | bad("0.1000000000000000001"),
    "double": {"0.1": 0.1, "1e300": 1e300, "-7": -7.0} | bad("true", "1e999"),
    "float": {"0.5": 0.5} | bad("1e300"),
    "boolean": {"true": True, "false": False, "1": True, "0": False} | bad("2", "0.5"),
    "varchar": {"12": "12", "89860012345678901234567": "89860012345678901234567", "true": "true"},
}
TEXTS = {
    "integer": {"007": 7, "+5": 5, " 5 ": 5, "5.": 5}
    | bad("abc", "0x10", "1_000", "1,000", "1 000", "5 kg", "-", "NaN"),
    "decimal(9,2)": {".5": Decimal("0.5"), " 2.50": Decimal("2.5")} | bad("1,50", "1_0", "$5", "(5)", "."),
    "double": {" 1.5 ": 1.5, "inf": float("inf")} | bad("1,5", "1_0", "0x10", "abc"),
    "boolean": {"TRUE": True, "f": False, "yes": True} | bad("maybe"),
    "date": dict.fromkeys([DAY, "2026/3/1", "20260301", "2026年3月1日", f"{DAY} 00:00:00"], date(2026, 3, 1))
    | bad("01/03/2026", "26-03-01", "2026-02-30", f"{DAY} 10:00:00", "infinity"),
    "timestamp": dict.fromkeys(
        [
            *(f"{DAY}T{clock}" for clock in ("10:00:00Z", "10:00Z", "18:00:00", "18:00", "10:00:00.000000000Z")),
            *(f"{DAY} 12:00:00{offset}" for offset in ("+02", "+0200", "+02:00", " +0200", " +02:00", ",0+02")),
            *(f"{DAY}t10:00:00z", f"{DAY} 10:00:00 UTC", f"{DAY}T04:30-05:30", "20260301T100000Z", "2026/3/1 18:00"),
        ],
        TEN,
    )
    | bad("01/03/2026 18:00", f"{DAY} 18:00:00 CST", f"{DAY} 06:00:00 PM", f"{DAY}T25:00:00", "1772359200", "epoch"),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_a_json_number_is_exact_or_rejected(kind):
    records = [f'{{"ts": "{DAY}", "v": {text}}}' for text in NUMBERS[kind]]
    assert by_text(NUMBERS[kind], outcomes(records, "v", {"v": kind})) == NUMBERS[kind]


@pytest.mark.parametrize("kind", sorted({*NUMBERS, *TEXTS}))
@pytest.mark.parametrize("form", ["json", "csv"])
def test_text_is_exact_or_rejected(form, kind):
    cases = NUMBERS.get(kind, {}) | TEXTS.get(kind, {})
    records = [json.dumps({"ts": DAY, "v": text}) if form == "json" else f'{DAY},"{text}"' for text in cases]
    assert by_text(cases, outcomes(records, "v", {"v": kind}, format=form)) == cases


@pytest.mark.parametrize(
    ("form", "cases"),
    [
        (
            "epoch_s",
            {"1772359200": TEN, '" 1772359200 "': TEN, "1772359200.000001": TEN.replace(microsecond=1)}
            | {"1.7723592E9": TEN, "-1": datetime(1969, 12, 31, 23, 59, 59, tzinfo=UTC)}
            | bad("1772359200000", "9" * 30, '"1_772_359_200"', '"soon"', "null"),
        ),
        ("epoch_ms", {"1772359200001": TEN.replace(microsecond=1000)} | bad("1772359200000000", '"1.77236E+12"')),
        ("epoch_us", {"1772359200000001": TEN.replace(microsecond=1)} | bad("1772359200000000000")),
        (
            "%d/%m/%Y %H:%M",
            {'"01/03/2026 18:00"': TEN} | bad('"13/13/2026 18:00"', f'"{DAY}"', '"epoch"', '"infinity"'),
        ),
        ("%d/%b/%Y:%H:%M:%S %z", {'"01/Mar/2026:03:00:00 -0700"': TEN} | bad('"01/Mar/2026"')),
        ("%Y-%m-%dT%H:%M:%SZ", {f'"{DAY}T10:00:00Z"': TEN}),
        ("%Y-%m-%d %H:%M:%S.%n", {f'"{DAY} 18:00:00.000000000"': TEN}),
    ],
)
def test_a_time_has_a_format(form, cases):
    records = [f'{{"ts": {text}}}' for text in cases]
    assert by_text(cases, outcomes(records, "ts", time={"column": "ts", "format": form})) == cases


def test_a_time_is_computed():
    time = {"column": "at", "sql": "strptime(day || lpad(clock, 6, '0'), '%Y%m%d%H%M%S') -- local"}
    columns = {"day": "varchar", "clock": "varchar"}
    found = outcomes([",20260301,180000", ",20260301,90000", ",20260301,x"], "at", columns, time=time, format="csv")
    assert found == [TEN, TEN.replace(hour=1), "! at can't be computed from this record"]


def test_each_broken_json_record_has_its_own_reason(monkeypatch):
    for module in (parser, texts):
        monkeypatch.setattr(module, "MOST_RECORD_BYTES", 1 << 20)
    cases = {
        f' {{"ts": "{DAY}", "id": 1, "other": [{{}}]}} ': 1,
        f'\ufeff{{"ts": "{DAY}", "id": 2}}': 2,
        None: "! the record has no value (a tombstone)",
        b'{"ts": "\xff"}': "! the record is not valid utf-8; set an encoding",
        " " * (2 << 20): "! the record is over 1 MB",
        "": "! the record is not valid JSON; write one whole object on each line",
        '{"ts": ': "! the record is not valid JSON; write one whole object on each line",
        "[1]": "! the record is not a JSON object",
        "7": "! the record is not a JSON object",
        '{"id": 1}': "! ts is missing",
        f'{{"ts": "{DAY}", "id": null}}': "! the id id is missing",
        f'{{"ts": "{DAY}", "id": [1]}}': '! id: "[1]" is not a valid integer',
        '{"ts": "1026-03-01", "id": 1}': "! ts is outside the years 1900 to 2999; check its unit",
    }
    assert outcomes(list(cases), "id", {"id": "integer"}, id="id") == list(cases.values())


def test_a_reject_belongs_to_the_period_of_its_time_or_else_of_its_arrival():
    rejects = parsed(['{"ts": "2020-01-01T00:00:00", "n": "x"}', "{"], {"n": "integer"}).rejects
    days = ["2020-01-01T00:00+08:00", f"{DAY}T00:00+08:00"]
    assert rejects[PERIOD].to_pylist() == [datetime.fromisoformat(day).timestamp() for day in days]


@pytest.mark.parametrize("name", ["text", "fault", "r", "f0", "v0", "a.b", "it's", 'a "b"', "金额", "select"])
@pytest.mark.parametrize("escaped", [False, True])
def test_any_name_can_be_a_column(name, escaped):
    record = f'{{"ts": "{DAY}", {json.dumps(name, ensure_ascii=escaped)}: 9007199254740993.0}}'
    assert outcomes([record], name, {name: "bigint"}) == [2**53 + 1]


def test_digits_are_taken_from_the_field_and_not_from_a_namesake():
    record = f'{{"ts": "{DAY}", "old": {{"v": 0.2}}, "v": 12345678901234567890.12}}'
    assert outcomes([record], "v", {"v": "decimal(38,2)"}) == [Decimal("12345678901234567890.12")]


def test_csv_fields():
    cases = {
        f'x,{DAY},"a,""b""\n"': 'a,"b"\n',
        f'x,{DAY},5" disk': '5" disk',
        f'x,{DAY},\xa0"a"': '\xa0"a"',
        f"x,{DAY}, a ,,": " a ",
        f"x,{DAY},-": None,
        f'x,{DAY},""': None,
        f"x,{DAY}": None,
        f"x,{DAY},a,b": "! the record has 4 fields, and should have 3",
        f'x,{DAY},"a"b': "! a quoted field does not end where it should",
    }
    settings = {"header": b"other,TS,V", "format": {"type": "csv", "nulls": "-"}}
    assert outcomes(list(cases), "v", {"v": "varchar"}, **settings) == list(cases.values())


def test_an_encoding_holds_for_the_header_and_each_record_apart():
    good = f"{DAY}|广州亅".encode("gb18030")
    assert good.endswith(b"|")
    settings = {"header": "ts|城市".encode("gb18030"), "format": {"type": "csv", "encoding": "GB18030"}}
    found = outcomes([good, good + b"\x81", good, None, good + b"\x81\x30"], "城市", {"城市": "varchar"}, **settings)
    invalid = "! the record is not valid gb18030; set an encoding"
    assert found == ["广州亅", invalid, "广州亅", "! the record has no value (a tombstone)", invalid]


def test_in_one_period_the_first_record_with_an_id_wins(tmp_path):
    source = events_source({"a": "varchar", "b": "integer", "n": "integer"}, id=["a", "b"])
    world = World(tmp_path, {"events": source}, {"v": "SELECT n FROM events"})
    world.send({"ts": f"{DAY}T10:00:00", "a": "x", "b": 1, "n": 1}, part=1)
    world.commit(
        {"ts": f"{DAY}T09:00:00", "a": "x", "b": "1.0", "n": 2},
        {"ts": DAY, "a": "x", "b": 2, "n": 3},
        {"ts": "2026-03-02", "a": "x", "b": 1, "n": 4},
    )
    world.batch()
    assert world.rows("FROM v ORDER BY n") == [(1,), (3,), (4,)]
    assert world.counts() == {"read": 4, "accepted": 3, "duplicate": 1, "rejected": 0}
