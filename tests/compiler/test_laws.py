"""What every entry in the table of aggregates must obey, for every type that it takes."""

import random
from functools import cache
from itertools import permutations

import pyarrow as pa
import pytest

from tests.support.world import as_tuples
from twintide.core.compiler.aggregates import AGGREGATES
from twintide.core.compiler.view import compile_view
from twintide.core.engine import PERIOD, connect, run
from twintide.core.plan import EVENTS, STATE
from twintide.core.project.spec import Source

VALUES = {
    "bigint": [-(2**63), 2**63 - 1, 2**62, 0, 1, 7],
    "double": [0.5, -2.25, 1024.0, "inf", "nan"],
    "decimal(38,4)": ["0.0001", "-1.5", "123456789012345678901234567890.1234"],
    "boolean": [True, False],
    "varchar": ["", "a", "A", "é", "null", "a long text that shares its start", "a long text that shares it too"],
    "date": ["1969-12-31", "2026-03-01", "0001-01-01"],
    "timestamptz": ["2026-03-01 00:00:00.000001Z", "2026-03-01 00:00:00Z", "1950-01-01 00:00:00Z"],
}
NUMBERS = ("bigint", "double", "decimal(38,4)")
ONLY_FOR = {"sum": NUMBERS, "avg": NUMBERS}

pytestmark = pytest.mark.parametrize(
    "case",
    [
        (f"{name}({distinct}{', '.join(['v', 'o'][: entry.arguments])})", kind)
        for name, entry in AGGREGATES.items()
        for distinct in ["", "DISTINCT "][: 1 + entry.counts_repeats]
        for kind in ONLY_FOR.get(name, VALUES)
    ],
    ids=" of ".join,
)
engine = cache(lambda: connect("UTC", threads=1))


@cache
class View:
    def __init__(self, call, kind):
        self.db, self.kind = engine(), kind
        self.sql = f"SELECT g, {call} AS a, {call} FILTER (o % 2 = 0) AS b FROM events GROUP BY g ORDER BY g"
        columns = {"ts": "timestamptz", "g": "integer", "o": "integer", "v": kind}
        self.db.execute(f"CREATE OR REPLACE TABLE events ({', '.join(map(' '.join, columns.items()))})")
        source = Source(files="*", format="json", columns=columns, time="ts")
        self.plan = compile_view(self.db, "v", self.sql, {"events": source}, {"events": list(columns)})
        self.db.execute(f"DROP VIEW {EVENTS}")

    def events(self, *, ties):
        """Three batches, in which one group has only NULLs."""
        rng, size = random.Random(1), 60
        groups = [rng.randrange(6) for _ in range(size)]
        texts = [*map(str, VALUES[self.kind]), None]
        orders = [rng.choice([0, 1, None]) for _ in groups] if ties else rng.sample(range(size), size)
        given = pa.table({"g": groups, "o": orders, "v": [rng.choice(texts) if g else None for g in groups]})
        query = f"SELECT g::int AS g, o::int AS o, v::{self.kind} AS v, 0::bigint AS {PERIOD} FROM t"
        events = run(self.db, query, t=given)
        return [events[:5], events[5:30], events[30:]]

    def partial(self, events):
        return [run(self.db, each.partial(self.plan.rows), **{EVENTS: events}) for each in self.plan.relations]

    def merge(self, *states):
        relations = zip(self.plan.relations, *states, strict=True)
        return [run(self.db, each.merge(), **{STATE: pa.concat_tables(tables)}) for each, *tables in relations]

    def finish(self, state):
        tables = {f"t{n}": table for n, table in enumerate(state)}
        return shown(run(self.db, self.plan.finish(self.plan.state(list(tables))), **tables))


def shown(table):
    return table.schema.types, [[f"{v:.12g}" if isinstance(v, float) else v for v in row] for row in as_tuples(table)]


def test_the_split_equals_the_aggregate(case):
    view = View(*case)
    batches = view.events(ties=False)
    whole = run(view.db, view.sql.replace("FROM events", "FROM whole"), whole=pa.concat_tables(batches))
    assert view.finish(view.merge(*map(view.partial, batches))) == shown(whole)


def test_no_order_or_grouping_of_merges_changes_the_answer(case):
    view = View(*case)
    batches = view.events(ties=True)
    states, nothing = list(map(view.partial, batches)), view.partial(batches[0][:0])
    expected = view.finish(view.partial(pa.concat_tables(batches)))
    for a, b, c in list(permutations(states))[::2]:
        assert view.finish(view.merge(view.merge(a, b), nothing, c)) == expected
    assert view.finish([pa.concat_tables(tables) for tables in zip(*states, strict=True)]) == expected
