"""What a read by name asks for, checked against the view and put into SQL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from twintide.core.engine import INSTANT, listed
from twintide.core.errors import UsageError, suggest
from twintide.core.kernel.casts import strict
from twintide.core.plan import Column, Plan, Term, TimeKey
from twintide.core.state.snapshot import Snapshot
from twintide.serving.pruning import Test, compares
from twintide.serving.statements import select

GRAINS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
_BARE_DATE = re.compile(r"[^:T]*")


class Selection(NamedTuple):
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Columns, each with the values that it may have."""
    start: str | None = None
    end: str | None = None
    by: tuple[str, ...] | None = None
    grain: str | None = None
    limit: int | None = None

    @property
    def regroups(self) -> bool:
        return self.by is not None or self.grain is not None


@dataclass(frozen=True, eq=False)
class Filter:
    key: str | None
    """The state column that it tests, if it tests one."""
    column: Column | None
    condition: str
    """What follows the column in SQL. It reads `values` as `table`, so that the SQL is the same for all values."""
    table: str
    values: pa.Table
    test: Test


def filters_of(snapshot: Snapshot, plan: Plan, selection: Selection) -> list[Filter]:
    zone = snapshot.definitions.zone
    filters = [_equals(zone, plan, name, texts, f"__values{n}") for n, (name, texts) in enumerate(selection.where)]
    bounds = {">=": selection.start, "<": selection.end}
    return filters + [_bound(snapshot, plan, operator, text) for operator, text in bounds.items() if text is not None]


def column_of(plan: Plan, name: str) -> Column:
    for column in plan.columns:
        if column.name.lower() == name.lower():
            return column
    raise UsageError(f"{plan.name} has no column {name}. {suggest(name, (column.name for column in plan.columns))}")


def _time(plan: Plan) -> TimeKey:
    if plan.time is None:
        raise UsageError(f"{plan.name} has no time column, so it takes no range or grain. Filter its columns in SQL.")
    return plan.time


def typed(zone: str, texts: Sequence[str], kind: str, what: str) -> pa.Table:
    given = pa.table({"text": pa.array(texts, pa.string())})
    values = select(zone, f"SELECT {strict('text', kind)} AS __t FROM given", {"given": given})
    if values[0].null_count:
        text = texts[values[0].is_valid().to_pylist().index(False)]
        expected = "a date or time, such as 2026-03-01 or 2026-03-01T18:00" if kind == INSTANT else f"a {kind.lower()}"
        raise UsageError(f"{what} must be {expected}, and {text!r} isn't.")
    return values


def _equals(zone: str, plan: Plan, name: str, texts: Sequence[str], table: str) -> Filter:
    column = column_of(plan, name)
    values = typed(zone, texts, column.type, column.name)
    condition = f"IN (SELECT __t::{column.type} FROM {table})"
    key = column.sql if column.is_key else None
    return Filter(key, column, condition, table, values, compares(column.sql, "=", values[0]))


def _bound(snapshot: Snapshot, plan: Plan, operator: str, text: str) -> Filter:
    time, zone, what = _time(plan), snapshot.definitions.zone, "from" if operator == ">=" else "to"
    instant = "__t"
    if _BARE_DATE.fullmatch(text):
        instant = f"date_trunc('day', (__t::DATE + {int(operator == '<')})::TIMESTAMPTZ)"
    sides = f"SELECT {instant} - to_microseconds(range) AS __t FROM given, range(2) ORDER BY range"
    sql = f"SELECT {time.sql} AS key, key::VARCHAR AS text FROM ({sides})"
    keys = snapshot.objects.cache.one(
        ("bound", zone, sql, text),
        lambda: select(zone, sql, {"given": typed(zone, [text], INSTANT, what)}),
        lambda _: 4096 + len(sql) + len(text),
    )
    at, before = keys[1].to_pylist()
    if at == before:
        raise UsageError(f"{text} would cut the bucket of {plan.name} that starts at {at}. Use a bucket's start.")
    kind = next(key.type for key in plan.keys if key.name == time.key)
    column = next((column for column in plan.columns if column.sql == time.key), None)
    condition = f"{operator} (SELECT text::{kind} FROM __{what})"
    return Filter(time.key, column, condition, f"__{what}", keys[:1], compares(time.key, operator, keys[0][:1]))


def coarser(snapshot: Snapshot, plan: Plan, grain: str) -> str:
    """The time key at a grain. No bucket of the view may straddle two of the new ones."""
    time = _time(plan)
    if grain not in GRAINS:
        raise UsageError(f"There is no grain {grain}. {suggest(grain, GRAINS)}")
    starts = (
        f"SELECT date_trunc('{grain}', TIMESTAMPTZ '2024-01-01' + range * INTERVAL 1 {grain}) AS start FROM range(60)"
    )
    sides = f"SELECT start, start - to_microseconds(range) AS __t FROM ({starts}), range(2)"
    straddled = f"SELECT 1 FROM ({sides}) GROUP BY start HAVING count(DISTINCT {time.sql}) = 1"
    if select(snapshot.definitions.zone, straddled, {}).num_rows:
        raise UsageError(f"The buckets of {plan.name} don't fit into {grain}s. Choose a coarser grain.")
    kind = next(key.type for key in plan.keys if key.name == time.key)
    return f"date_trunc('{grain}', {time.key})::{kind} AS {time.key}"


def regrouped(plan: Plan, selection: Selection) -> Plan:
    """The plan that finishes the same state under fewer keys."""
    if plan.repeat:
        raise UsageError(f"{plan.name} lists events and has no aggregates to roll up. Group it in SQL.")
    kept = {key.name for key in plan.keys}
    if selection.by is not None:
        columns = [column_of(plan, name) for name in selection.by]
        for column in (column for column in columns if not column.is_key):
            keys = listed(each.name for each in plan.columns if each.is_key)
            raise UsageError(f"{plan.name} isn't grouped by {column.name}. Its keys are: {keys or 'none'}.")
        kept = {column.sql for column in columns} | ({_time(plan).key} if selection.grain else set())

    def survives(term: Term) -> bool:
        return kept.issuperset(term.keys)

    needed = {column.name: column for column in plan.columns if column.aggregated} | {"HAVING": plan.having}
    for name in (name for name, term in needed.items() if term and not survives(term)):
        raise UsageError(f"{plan.name} can't be rolled up this way: its {name} needs a key that would be dropped.")
    if not any(map(survives, plan.columns)):
        raise UsageError(f"{plan.name} would have no columns left. Name a key to group by.")
    main = plan.relations[0].but(keys=tuple(key for key in plan.keys if key.name in kept))
    order = tuple(filter(survives, plan.order))
    return plan.but(relations=(main,), columns=tuple(filter(survives, plan.columns)), order=order)
