"""Files as people save them, from bytes to rows."""

import csv
import gzip
import io
import random

import pytest

from tests.support.world import as_tuples
from twintide.core.inputs import records
from twintide.core.inputs.files import Unreadable
from twintide.core.inputs.records import read_records
from twintide.core.project.spec import Source
from twintide.core.state.parts import Progress
from twintide.serving.preview import preview

CLEAN = "ts,city,n\n2026-03-01,Zürich,1\n2026-03-02,Oslo,2\n"
ROWS = [("Zürich", 1), ("Oslo", 2)]


def source(**format):
    columns = {"ts": "timestamp", "city": "varchar", "n": "integer"}
    return Source(files="*", format={"type": "csv", **format}, columns=columns, time="ts")


def cut(data, spec):
    return [table for table, _ in read_records(io.BytesIO(data), "f", spec, Progress(), complete=True)]


def read(text, **format):
    """The rows without their times, and the rejects' places and reasons."""
    spec = source(**format)
    found = preview("s", spec, "UTC", cut(text.encode(spec.format.encoding), spec), None)
    return as_tuples(found.rows.select(["city", "n"])), as_tuples(found.rejects.select(["place", "reason"]))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN,
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", ",\n", "\n\n", "\n,,\n", '\n"",""\n \n')),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", ", ")),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales by city,,\nMarch\n\n" + CLEAN,
        "N,extra, TS ,City\r\r\n1,x,2026-03-01,Zürich\r\r\n2,,2026-03-02,Oslo\r\r\n",
        '\ufeff"ts","city","n"\r\n"2026-03-01","Zürich","1"\r\n"2026-03-02","Oslo","2"',
        'ts,city,n,note\r2026-03-01,Zürich,1,"a\nb"\r2026-03-02,Oslo,2,\r',
        'ts,"Note\n(free text)",city,n\n2026-03-01,,Zürich,1\n2026-03-02,,Oslo,2\n',
    ],
)
def test_a_file_as_people_save_it_is_the_clean_one(text):
    assert read(text) == (ROWS, [])


@pytest.mark.parametrize(
    ("text", "format"),
    [
        (CLEAN.split("\n", 1)[1], {"header": False}),
        (CLEAN.replace(",", " "), {"delimiter": " "}),
        (CLEAN.replace(",", "¦").replace("Oslo", '"Oslo"'), {"delimiter": "¦"}),
        (CLEAN, {"encoding": "cp1252"}),
        ("\ufeff" + CLEAN, {"encoding": "gb18030"}),
        (CLEAN, {"encoding": "utf-8-sig"}),
    ],
)
def test_a_declared_format(text, format):
    assert read(text, **format) == (ROWS, [])


def test_json_lines_as_people_save_them():
    text = '\ufeff{"ts": "2026-03-01", "city": "Zürich", "n": 1}\r\n\r\n{"ts": "2026-03-02", "city": "Oslo", "n": 2}'
    assert read(text, type="json") == (ROWS, [])


def test_a_stray_quote_spoils_its_own_line():
    rows, rejects = read(CLEAN + '2026-03-03,"Rome,3\n2026-03-04,"Lima",4\n2026-03-05,5" disk,5\n')
    assert rows == [*ROWS, ("Lima", 4), ('5" disk', 5)]
    assert rejects == [("f:4", "a quoted field does not end where it should")]


def test_a_file_with_no_header_loses_no_line():
    why = "the header names none of the columns; correct them, or set header: false"
    assert read(CLEAN.split("\n", 1)[1]) == ([], [("f:1", why), ("f:2", why)])


@pytest.mark.parametrize(
    ("data", "message"),
    [(gzip.compress(b"x", mtime=0), "f is compressed"), (CLEAN.encode("utf-16"), "UTF-16"), (b"PK\3\4", "workbook")],
)
def test_what_is_not_text_is_named(data, message):
    with pytest.raises(Unreadable, match=message):
        cut(data, source())


def test_a_huge_line_leaves_its_neighbours_whole(monkeypatch):
    monkeypatch.setattr(records, "READ_BYTES", 8)
    monkeypatch.setattr(records, "MOST_RECORD_BYTES", 16)
    lines = [b"x" * 40, *[b"0123456789"] * 9]
    tables = cut(b"\n".join(lines), source(type="json"))
    assert [value for table in tables for value in table["value"].to_pylist()] == lines


@pytest.mark.parametrize("seed", range(16))
def test_any_size_of_read_gives_what_python_reads(monkeypatch, seed):
    rng = random.Random(seed)
    delimiter, end = rng.choice(",;\t|"), ["\n", "\r\n", "\r"][seed % 3]
    file = io.StringIO(newline="")
    # With CR for a line end, Python's writer doesn't see that an LF needs quotes.
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC if end == "\r" else csv.QUOTE_MINIMAL])
    writer = csv.writer(file, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerow(["ts", "city", "n"])
    for n in range(40):
        city = "".join(rng.choices(["a", "é", "广", " ", '"', '""', delimiter, "\n", end], k=rng.randrange(7)))
        writer.writerow(["2026-03-01", city, n])
    text = file.getvalue().removesuffix(rng.choice(["", end]))
    _, *expected = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)

    whole = [table.select(["value", "position"]) for table in cut(text.encode(), source())]
    monkeypatch.setattr(records, "READ_BYTES", rng.choice([1, 7, 33, 100]))
    parts = [table.select(["value", "position"]) for table in cut(text.encode(), source())]
    assert [row for table in parts for row in as_tuples(table)] == [row for table in whole for row in as_tuples(table)]
    monkeypatch.setattr(records, "READ_BYTES", 400)
    assert read(text) == ([(city or None, int(n)) for _, city, n in expected], [])
