"""The first promise: after any step, a view's answer is its SQL run once over the accepted events."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.world import World, as_tuples, events_source

SOAK = int(os.environ.get("TWINTIDE_SOAK", "1"))
COLUMNS = {"id": "bigint", "k": "varchar", "n": "integer", "x": "double", "price": "decimal(9,2)"}
CUSTOMERS = "k,country\na,SG\nb,CN\nnull,SG\n"
MALFORMED = [
    None,
    b"{",
    b"[]",
    b"\xff",
    b'{"id": 1}',
    b'{"ts": "2026-03-01", "id": 1, "n": 1.7}',
    b'{"ts": "2026-03-01"}',
]

TIMES = ["ts", "ts::date", "time_bucket(INTERVAL 15 MINUTE, ts)", "hour(ts)"]
TIMES += [f"date_trunc('{grain}', ts)" for grain in ("minute", "hour", "day", "week", "month")]
KEYS = ["k", "n", "upper(k)", "n % 2", "price", "CASE WHEN x > 0 THEN k ELSE 'low' END"]
NUMBERS = ["n", "x", "price", "n * 2 + 1", "coalesce(n, 0) - x", "length(k)"]
CONDITIONS = ["n > 0", "k IS NOT NULL", "k IN ('a', '') OR x < 0", "price IS NULL", "ts::date >= '2026-03-01'", "false"]

one_of = st.sampled_from
numbers, values = one_of(NUMBERS), one_of([*NUMBERS, "k", "ts"])


def formatted(template, *parts):
    return st.builds(template.format, *parts)


def maybe(template, *parts):
    return st.just("") | formatted(template, *parts)


filters = maybe(" FILTER ({})", one_of(CONDITIONS))
totals = formatted(
    "{}{}",
    st.just("count(*)")
    | formatted("count({}{})", one_of(["", "DISTINCT "]), values)
    | formatted("sum({}{})", one_of(["", "DISTINCT "]), numbers),
    filters,
)
aggregates = st.one_of(
    totals,
    formatted("avg({}){}", numbers, filters),
    formatted("{}({}){}", one_of(["min", "max"]), values, filters),
    # Plain DuckDB settles a tie by chance, so the value is part of the order.
    formatted("{0}({1}, {{'by': {2}, 'tie': {1}}}){3}", one_of(["arg_min", "arg_max"]), values, values, filters),
    formatted("{}({}, ts){}", one_of(["arg_min", "arg_max"]), one_of(["minute(ts)", "nullif(hour(ts), 0)"]), filters),
    formatted("{} {} {}", totals, one_of(["+", "-", "*"]), totals),
)


@st.composite
def views(draw):
    join = draw(maybe("{} JOIN customers USING (k)", one_of(["LEFT", "INNER", "SEMI", "ANTI"])))
    keys = draw(st.lists(one_of(TIMES), max_size=1)) + draw(st.lists(one_of(KEYS), max_size=2, unique=True))
    keys += ["country"] * join.startswith(("LEFT", "INNER"))
    measures = draw(st.lists(aggregates, min_size=0 if keys else 1, max_size=4))
    items = [f"{sql} AS c{n}" for n, sql in enumerate(keys + measures)]
    distinct = "" if measures else draw(one_of(["", "DISTINCT"]))
    sql = f"SELECT {distinct} {', '.join(items)} FROM events {join} {draw(maybe('WHERE {}', one_of(CONDITIONS)))}"
    if measures:
        spellings = [["ALL"], keys, [f"c{n}" for n in range(len(keys))], [str(n + 1) for n in range(len(keys))]]
        sql += f" GROUP BY {', '.join(draw(one_of(spellings)))}" if keys else ""
        sql += draw(maybe(" HAVING {} > {}", totals, st.integers(0, 2)))
    if draw(st.booleans()):
        directions = one_of(["", " DESC", " NULLS FIRST"])
        sql += " ORDER BY " + ", ".join(f"c{n}{draw(directions)}" for n in draw(st.permutations(range(len(items)))))
        sql += draw(maybe(" LIMIT {} OFFSET {}", st.integers(1, 3), st.integers(0, 1)))
    return sql


events = st.fixed_dictionaries(
    {
        "ts": one_of([0, 1, 59, 60, 900, 3600, 57_599, 57_600, 86_400, -1, -40 * 86_400, 3 * 86_400]).map(
            lambda seconds: datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=seconds)
        ),
        "id": st.integers(0, 7),
        "k": one_of(["a", "b", "", "null", "A", None]),
        "n": one_of([1, 2, 0, -3, 2**29, None]),
        "x": one_of([0.5, -1.25, 4.0, None]),
        "price": one_of(["1.25", "-0.50", "100", None]),
    }
)
commits = st.lists(st.one_of(events, events, events, one_of(MALFORMED)), min_size=1, max_size=5)
steps = st.lists(
    st.one_of(commits, commits.map(list), one_of(["fold", "seal", "batch", "collect"])), min_size=6, max_size=12
)


class Model:
    """Which events count: a resent one does until a batch run covers it."""

    def __init__(self, zone, period):
        self.zone, self.period = ZoneInfo(zone), period
        self.events, self.read, self.rejected = [], 0, 0

    def commit(self, records):
        self.events += [record for record in records if isinstance(record, dict)]
        self.read += len(records)
        self.rejected += sum(not isinstance(record, dict) for record in records)

    def batch(self):
        firsts = {}
        for event in self.events:
            wall = event["ts"].astimezone(self.zone)
            firsts.setdefault((wall.date(), self.period == "hour" and wall.hour, event["id"]), event)
        self.events = list(firsts.values())

    def counts(self):
        duplicate = self.read - self.rejected - len(self.events)
        return {"read": self.read, "accepted": len(self.events), "duplicate": duplicate, "rejected": self.rejected}

    def answer(self, db, sql):
        db.execute("DELETE FROM events")
        if self.events:
            db.from_arrow(pa.Table.from_pylist(self.events)).select("ts", *COLUMNS).insert_into("events")
        return db.sql(sql).to_arrow_table()


def comparable(table, sql):
    rows = [tuple(float(f"{v:.12g}") + 0 if isinstance(v, float) else v for v in row) for row in as_tuples(table)]
    return table.schema.types, rows if "ORDER BY" in sql else sorted(rows, key=str)


@settings(
    max_examples=20 * SOAK, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(views(), min_size=3, max_size=3),
    steps,
    one_of(["UTC", "Asia/Shanghai", "Asia/Kathmandu"]),
    one_of(["day", "hour"]),
)
def test_every_answer_is_the_sql_run_once(sqls, steps, zone, period):
    with TemporaryDirectory() as folder, duckdb.connect() as db, patch("twintide.core.protocol.fold.FAN_IN", 2):
        customers = Path(folder, "customers.csv")
        customers.write_text(CUSTOMERS)
        db.execute(f"SET timezone = '{zone}'; CREATE TABLE customers AS FROM read_csv('{customers}', header = true)")
        db.execute(f"CREATE TABLE events (ts timestamptz, {', '.join(map(' '.join, COLUMNS.items()))})")
        named = {f"v{n}": sql for n, sql in enumerate(sqls)}
        sources = {"events": events_source(COLUMNS, id=["id"], period=period)}
        tables = {"customers": {"files": customers.name, "key": ["k"]}}
        world, model = World(Path(folder), sources, named, timezone=zone, tables=tables), Model(zone, period)

        for step in [*steps, "fold", "batch"]:
            if isinstance(step, list):
                world.commit(*(json.dumps(r, default=str).encode() if isinstance(r, dict) else r for r in step))
                model.commit(step)
            else:
                getattr(world, step)()
            if step == "batch":
                model.batch()

            assert world.counts() == model.counts()
            for name, sql in named.items():
                answer = world.reader.view(name)
                assert comparable(answer.rows, sql) == comparable(model.answer(db, sql), sql), sql
                assert answer.gaps == ()
                assert answer.settled or step != "batch"
