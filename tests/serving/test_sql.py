"""SQL over merged views: its reach, and the tiles that it reads."""

import random
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from tests.support.world import World, as_tuples, events_source
from twintide.core.errors import TwintideError, UsageError


def test_sql_joins_views_and_takes_parameters(shop):
    sql = """WITH totals AS (SELECT country, sum(amount) AS amount FROM Daily GROUP BY ALL)
        SELECT "user", amount FROM latest JOIN totals USING (country) WHERE country = $c ORDER BY 1"""
    assert shop.rows(sql, c="CN", unused=1) == [("a", 20), ("c", 20)]


@pytest.mark.parametrize(
    ("condition", "settled"),
    [
        ("hour < '2026-03-02'", True),
        ("hour <= '2026-03-02'", False),
        ("hour::date = '2026-03-01'", True),
        ("DATE '2026-03-01' >= hour::date AND country = 'SG'", True),
        ("hour::date > '2026-03-01'", False),
        ("hour < '2026-03-02' OR n > 1", False),
    ],
)
def test_settled_is_about_the_periods_that_were_read(shop, condition, settled):
    assert shop.reader.query(f"FROM hourly WHERE {condition}").settled == settled


@pytest.mark.parametrize(
    "sql",
    [
        "FROM read_text('{file}')",
        "FROM '{file}'",
        "SELECT (SELECT count(*) FROM glob('{file}'))",
        "FROM query('FROM duckdb_settings()')",
        "FROM duckdb_settings()",
        "FROM pg_settings",
        "FROM information_schema.tables",
        "WITH pg_settings AS (FROM pg_settings) FROM pg_settings",
        "FROM pg_settings, (WITH pg_settings AS (SELECT 1) SELECT 1)",
        "SELECT current_setting('home_directory')",
        "SELECT 'home_directory'.current_setting()",
        "FROM range(length(current_setting('home_directory')))",
        "SHOW ALL TABLES",
        "COPY (SELECT 1) TO '{file}'",
        "SELECT 1; SET timezone = 'UTC'",
        "ATTACH '{file}'",
        "CREATE TABLE t AS SELECT 1",
        "PRAGMA version",
        "",
    ],
)
def test_sql_reaches_only_views(shop, tmp_path, sql):
    file = tmp_path / "private.csv"
    file.write_text("secret\n")
    with pytest.raises(UsageError):
        shop.reader.query(sql.format(file=file))
    assert file.read_text() == "secret\n"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT *\nFROM dayly", "query:2:6: there is no view dayly. Did you mean daily?"),
        ("SELECT amont FROM daily", "query:1:8: "),
        ("FROM daily WHERE country = $c", "there is no value for $c"),
        ("SELECT " + "-(" * 300 + "1 + x" + ")" * 300, "query"),
        ("SELECT error('stop')", "stop"),
    ],
)
def test_errors_name_their_place(shop, sql, message):
    with pytest.raises(TwintideError) as error:
        shop.reader.query(sql)
    assert message in str(error.value)


@pytest.fixture
def tiled(tmp_path, monkeypatch):
    """Many small tiles in both layers."""
    monkeypatch.setattr("twintide.core.state.tiles.TILE_BYTES", 512)
    sql = "SELECT date_trunc('hour', ts) AS hour, name, cell, count(*) n, count(DISTINCT x) xs FROM events GROUP BY ALL"
    source = events_source({"name": "varchar", "cell": "integer", "x": "integer"})
    world = World(tmp_path, {"events": source}, {"v": sql}, timezone="Asia/Shanghai")
    draw, start = random.Random(1), datetime(2026, 3, 1, tzinfo=UTC)
    names = [None, "", "07", "7", "é", "x" * 60 + "a", "x" * 60 + "b", *(f"n{n:02}" for n in range(20))]
    for step in (world.batch, world.seal):
        hours = (start + timedelta(hours=draw.randrange(96)) for _ in range(1200))
        fields = {"name": names, "cell": [None, *range(30)], "x": range(3)}
        world.commit(*({"ts": ts.isoformat(), **{k: draw.choice(v) for k, v in fields.items()}} for ts in hours))
        step()
    return world


def fetched(world, read):
    world.store.fetched.clear()
    read()
    return len(set(world.store.fetched))


def test_filters_read_only_their_tiles(tiled):
    everything = fetched(tiled, lambda: tiled.rows("FROM v"))
    for read in [
        lambda: tiled.rows("FROM v WHERE name = 'n07'"),
        lambda: tiled.rows(
            "SELECT count(*) FROM v AS a LEFT JOIN range(3) ON true WHERE a.name IN ($n, 'n08')", n="n07"
        ),
        lambda: tiled.rows("FROM v WHERE hour >= '2026-03-05'"),
        lambda: tiled.reader.view("v", where={"name": "n07"}),
        lambda: tiled.reader.view("v", start="2026-03-05"),
    ]:
        assert fetched(tiled, read) < everything / 4


def test_pruning_never_changes_an_answer(tiled):
    whole = duckdb.connect()
    whole.execute("SET timezone = 'Asia/Shanghai'")
    whole.register("v", tiled.reader.query("FROM v").rows)
    draw = random.Random(2)
    operands = {
        "name": ["'n07'", "''", "'é'", "NULL", f"'{'x' * 60}b'", "'N07' COLLATE nocase", "lower('N11')"],
        "cell": ["7", "7.5", "7.5::double", "'7'", "-1", "3000000000", "3 + 4", "n"],
        "hour": ["'2026-03-02'", "DATE '2026-03-03'", "TIMESTAMP '2026-03-02 05:00'", "'2026-03-02T05:30:00Z'"],
        "hour::date": ["'2026-03-02'", "DATE '2026-03-04'", "TIMESTAMP '2026-03-02 05:00'"],
    }

    def condition(depth):
        if depth and draw.random() < 0.6:
            return f"({condition(depth - 1)} {draw.choice(['AND', 'OR', 'AND NOT'])} {condition(depth - 1)})"
        key, values = draw.choice(list(operands.items()))
        a, b, operator = draw.choice(values), draw.choice(values), draw.choice(["=", "<", "<=", ">", ">=", "!="])
        forms = [f"a.{key} {operator} {a}", f"{a} {operator} a.{key}", f"a.{key} IN ({a}, {b})"]
        return draw.choice([*forms, f"a.{key} BETWEEN {a} AND {b}", f"a.{key} IS NULL"])

    origins = ["v a", "range(40) r LEFT JOIN v a ON a.cell = r.range", "v a, (SELECT sum(n) FROM v WHERE cell = 3)"]
    for _ in range(80):
        sql = f"SELECT count(*), sum(a.n), sum(a.xs) FROM {draw.choice(origins)} WHERE {condition(2)}"
        assert tiled.rows(sql) == as_tuples(whole.sql(sql).to_arrow_table()), sql
