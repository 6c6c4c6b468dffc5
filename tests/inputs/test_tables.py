from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.world import as_tuples
from twintide.core.errors import UsageError
from twintide.core.inputs.tables import digest, read_table
from twintide.core.project.spec import Table

CLEAN = "uid,city\n1,Zürich\n2,Oslo\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path, "t", Table(files="t*", **settings), "Asia/Shanghai")

    return read


@pytest.mark.parametrize("key", [["uid"], []])
@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", ",\n"),
        *(CLEAN.replace(",", delimiter) for delimiter in ";\t|"),
        CLEAN.strip(),
        CLEAN.replace(",", ", "),
        '"uid", "city"\n1, "Zürich"\n2, "Oslo"\n',
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Customers\n\n" + CLEAN,
        '"Customers\nof 2026",\n,\n' + CLEAN,
        "\n\n" + CLEAN + "\n,\n \n",
        " uid , city\n2,Oslo,\n1,Zürich\n",
        '"uid","city"\n"1","Zürich"\n"2","Oslo"\n',
        CLEAN + "1,Zürich\n",
    ],
)
def test_a_file_as_people_save_it_is_the_clean_one(read, content, key):
    rows = read(content, key=key)
    assert rows.to_pydict() == {"uid": [1, 2], "city": ["Zürich", "Oslo"]}
    assert digest(rows) == digest(read(CLEAN))


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["-1", "2"], [-1, 2]),
        (["1", "2.5", "1.25e+02"], [1.0, 2.5, 125.0]),
        (["2026-01-02", ""], [date(2026, 1, 2), None]),
        (["007", "12"], None),
        (["+4912", "+4913"], None),
        (["89860012345678901231", "89860012345678901232"], None),
        (["1E5", "2E3"], None),
        (["NO", "YES"], None),
        (["01/02/2024", "03/04/2024"], None),
        (["12:30", "13:00"], None),
    ],
)
def test_an_undeclared_column_is_text_unless_a_type_loses_nothing(read, texts, values):
    rows = read("n,v\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts)))
    assert rows["v"].to_pylist() == (values or texts)


def test_the_value_that_keeps_figures_as_text_is_named(read, caplog):
    read("rate,city\n1.5,Oslo\n2,Rome\nn/a,7\n")
    assert caplog.messages == [
        "twintide.yaml: tables.t: rate is read as text because of 'n/a'. Give it a type under columns."
    ]


def test_one_column_keeps_its_punctuation_and_a_short_row_has_nulls(read):
    assert read("name\na;b\nc|d\ne\n").to_pydict() == {"name": ["a;b", "c|d", "e"]}
    assert as_tuples(read('a,b,c\n1\n2,"x\ny",z\n')) == [(1, None, None), (2, "x\ny", "z")]


def test_declared_types_hold_in_any_letter_case(read):
    columns = {"code": "varchar", "since": "timestamp", "rate": "decimal(30,2)"}
    rows = read("CODE,Since,rate\n12,2026-03-01 08:00,12345678901234567890.12\n", columns=columns)
    since, rate = datetime(2026, 3, 1, tzinfo=UTC), Decimal("12345678901234567890.12")
    assert rows.to_pylist() == [{"code": "12", "since": since, "rate": rate}]


@pytest.mark.parametrize("text", ["2026-03-01T00:00:00Z", "2026-03-01T02:00:00+02:00", "2026-03-01 08:00:00"])
def test_a_time_in_json_keeps_its_offset(read, text):
    rows = read(f'{{"since": "{text}", "day": "01-02-2024"}}', "t.json", columns={"since": "timestamp"})
    assert as_tuples(rows) == [(datetime(2026, 3, 1, tzinfo=UTC), "01-02-2024")]


def test_files_of_all_formats_are_one_table(read, tmp_path):
    pq.write_table(pa.table({"city": ["Rome"], "uid": [3]}), tmp_path / "t[1].parquet")
    (tmp_path / "t.json").write_text('[{"uid": 4, "city": "Lima"}, {"uid": 2, "city": "Oslo"}]')
    assert as_tuples(read(CLEAN, key="uid")) == [(1, "Zürich"), (2, "Oslo"), (3, "Rome"), (4, "Lima")]


def test_an_encoding_is_declared(read):
    assert as_tuples(read("uid,city\n1,广州\n".encode("gb18030"), encoding="gb18030")) == [(1, "广州")]


def test_the_digest_follows_every_value(read):
    assert digest(read("whole,city\n1,a\n")) != digest(read("whole,city\n1,b\n"))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (CLEAN + "2,Bergen\n", {"key": "uid"}, "has different rows for uid = 2. Keep one row"),
        (CLEAN, {"key": "uuid"}, "t.csv: there is no column uuid. Did you mean uid?"),
        (CLEAN + "1.7,Rome\n", {"columns": {"uid": "integer"}}, 'uid: "1.7" is not a valid integer.'),
        (CLEAN + "3,Seoul, KR\n", {}, "t.csv: 'KR' is beyond the header's 2 columns."),
        (CLEAN + '3,"Rome\n4,Lima\n', {}, "t.csv:5: unexpected end of data. Check the quotes"),
        ("uid,UID\n1,2\n", {}, "t.csv: the header names uid twice."),
        (CLEAN.encode("cp1252"), {}, "t.csv: byte 12 isn't utf-8. Save the file as UTF-8, or set tables.t.encoding."),
        ("\n", {}, "t.csv: the file is empty."),
    ],
)
def test_a_fault_is_named(read, content, settings, message):
    with pytest.raises(UsageError) as raised:
        read(content, **settings)
    assert message in str(raised.value)
