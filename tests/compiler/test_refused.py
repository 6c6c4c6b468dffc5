import pytest

from tests.compiler.sample import paragraphs, sample_world
from twintide.core.compiler.refusals import ENGINE_AGGREGATES
from twintide.core.engine import cursor
from twintide.core.errors import UsageError

CASES = [paragraph.split("\n--> ") for paragraph in paragraphs("refused.sql")]


@pytest.mark.parametrize(("sql", "message"), CASES, ids=[" ".join(sql.split()) for sql, _ in CASES])
def test_a_refusal_gives_the_place_and_the_way_out(tmp_path, sql, message):
    with pytest.raises(UsageError) as raised:
        sample_world(tmp_path, sql)
    assert str(raised.value) == message


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (f"SELECT {' + '.join(['n'] * 500)} FROM events", "nested more than 80 levels"),
        ("FROM events -- " + "x" * 2**20, "longer than 1,048,576 bytes"),
        ("SELECT '\0' FROM events", "NUL character"),
    ],
    ids=["deep", "long", "NUL"],
)
def test_a_limit_is_named(tmp_path, sql, message):
    with pytest.raises(UsageError, match=message):
        sample_world(tmp_path, sql)


def test_an_expression_within_the_limit_compiles(tmp_path):
    world = sample_world(tmp_path, f"SELECT sum({' + '.join(['n'] * 76)}) AS s FROM events")
    world.commit({"ts": "2026-03-01", "n": 1})
    assert world.rows("FROM v") == [(76,)]


def test_every_aggregate_of_the_engine_is_known():
    listing = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate' OR function_name LIKE ?"
    assert {name for (name,) in cursor().execute(listing, ["json_group%"]).fetchall()} <= ENGINE_AGGREGATES
