"""Values as JSON, CSV and a table."""

import csv
import io
import json
from decimal import Decimal

import pytest

from twintide.cli.output import Format, show_rows
from twintide.core.engine import cursor
from twintide.serving.render import csv_rows, json_rows


def rows(sql, zone="Asia/Kathmandu"):
    return cursor(zone).sql(sql).to_arrow_table(), zone


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("123456789012345678901234567890::HUGEINT", 123456789012345678901234567890),
        ("12345678901234567.890::DECIMAL(20,3)", Decimal("12345678901234567.890")),
        ("-0.5::DECIMAL(2,2)", Decimal("-0.50")),
        ("1e300", Decimal("1e300")),
        ("['inf'::DOUBLE, '-inf', 'nan', NULL]", ["Infinity", "-Infinity", "NaN", None]),
        ("TIMESTAMPTZ '2026-03-01 10:00:00.25Z'", "2026-03-01T15:45:00.25+05:45"),
        ("TIMESTAMP '2026-03-01 10:00:00'", "2026-03-01T10:00:00"),
        ("DATE '2026-03-01'", "2026-03-01"),
        ("'a\"\\' || chr(10) || '北'", 'a"\\\n北'),
        (
            "{'a b': [1.10, NULL], c: NULL::STRUCT(d INT), e: []::INT[]}",
            {"a b": [Decimal("1.10"), None], "c": None, "e": []},
        ),
        ("MAP {1: true}", {"1": True}),
        ("INTERVAL 90 MINUTE", "01:30:00"),
        ("NULL", None),
    ],
)
def test_json_keeps_every_digit_and_character(sql, value):
    assert json.loads(json_rows(*rows(f"SELECT {sql} AS x")), parse_float=Decimal) == [{"x": value}]


def test_json_keeps_whole_hour_offsets_and_columns_that_share_a_name():
    both = rows("SELECT TIMESTAMPTZ '2026-03-01 10:00Z' AS x, 2 AS x", "America/Lima")
    assert json.loads(json_rows(*both)) == [{"x": "2026-03-01T05:00:00-05:00", "x_1": 2}]
    assert json_rows(*rows("SELECT 1 WHERE false")) == b"[]"


def test_csv_text_stays_text_in_a_spreadsheet():
    sample = rows("""SELECT '=1+1' AS "=a", -5 AS b, 'x,"y"' || chr(10) AS c, '' AS d, NULL::INT AS e""")
    assert csv_rows(*sample) == b"""'=a,b,c,d,e\n'=1+1,-5,"x,""y""\n","",\n"""
    assert list(csv.reader(io.StringIO(csv_rows(*sample, raw=True).decode())))[1] == ["=1+1", "-5", 'x,"y"\n', "", ""]


def test_a_table_aligns_wide_characters_and_shows_no_control_character(capfd):
    show_rows(Format.table, *rows("FROM (VALUES ('北京', 5), ('a' || chr(27), NULL)) AS t(c, n)"))
    assert capfd.readouterr().out.splitlines() == ["c        n", "----  ----", "北京     5", "a\ufffd    NULL"]
