"""A view's rows by name: filtered, cut to a range of time, and rolled up from its stored state."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from twintide.core.engine import INSTANT, listed, literal, quote, run
from twintide.core.errors import UsageError, suggest
from twintide.core.kernel.casts import strict
from twintide.core.plan import Column, Plan, Term, TimeKey
from twintide.serving.pruning import Test, all_of, compares
from twintide.serving.reading import Reading

GRAINS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
_BARE_DATE = re.compile(r"[^:T]*")


@dataclass(frozen=True)
class Selection:
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    start: str | None = None
    end: str | None = None
    by: Sequence[str] | None = None
    grain: str | None = None
    limit: int | None = None


@dataclass(frozen=True)
class _Filter:
    key: str | None
    """The state column that it tests, if it tests one."""
    column: Column | None
    condition: str
    """What follows the column in SQL."""
    test: Test


def view_rows(reading: Reading, plan: Plan, selection: Selection) -> pa.Table:
    filters = [_equals(reading, plan, name, values) for name, values in selection.where.items()]
    bounds = {">=": selection.start, "<": selection.end}
    filters += [_bound(reading, plan, operator, text) for operator, text in bounds.items() if text is not None]
    regroups = selection.by is not None or selection.grain is not None
    # Filters act on finished rows. On keys they can act earlier, unless that would change what a LIMIT keeps.
    early = [each for each in filters if each.key and (regroups or not plan.limit or not each.column)]
    conditions = " AND ".join(f"{each.key} {each.condition}" for each in early) or "true"
    state = f"FROM ({reading.merged(plan, all_of(each.test for each in early))}) WHERE {conditions}"
    if selection.grain is not None:
        state = f"SELECT * REPLACE ({_coarser(reading, plan, selection.grain)}) FROM ({state})"
    if regroups:
        plan = _regrouped(plan, selection)

    late = []
    for each in (each for each in filters if each not in early and each.column):
        assert each.column
        late.append(f"{quote(_column(plan, each.column.name).name)} {each.condition}")
    order = "" if plan.order or plan.limit else "ORDER BY ALL"
    limit = "" if selection.limit is None else f"LIMIT {selection.limit:d}"
    query = f"FROM ({plan.finish(state)}) WHERE {' AND '.join(late) or 'true'} {order} {limit}"
    return reading.db.sql(query).to_arrow_table()


def _column(plan: Plan, name: str) -> Column:
    for column in plan.columns:
        if column.name.lower() == name.lower():
            return column
    raise UsageError(f"{plan.name} has no column {name}. {suggest(name, (column.name for column in plan.columns))}")


def _time(plan: Plan) -> TimeKey:
    if plan.time is None:
        raise UsageError(f"{plan.name} has no time column, so it takes no range or grain. Filter its columns in SQL.")
    return plan.time


def _typed(reading: Reading, texts: Sequence[str], kind: str, what: str) -> pa.Table:
    given = pa.table({"text": pa.array(texts, pa.string())})
    values = run(reading.db, f"SELECT {strict('text', kind)} AS __t FROM given", given=given)
    for text, valid in zip(texts, values[0].is_valid().to_pylist(), strict=True):
        if not valid:
            expected = (
                "a date or time, such as 2026-03-01 or 2026-03-01T18:00" if kind == INSTANT else f"a {kind.lower()}"
            )
            raise UsageError(f"{what} must be {expected}, and {text!r} isn't.")
    return values


def _equals(reading: Reading, plan: Plan, name: str, texts: Sequence[str]) -> _Filter:
    column = _column(plan, name)
    values = _typed(reading, texts, column.type, column.name)
    condition = f"IN (SELECT __t::{column.type} FROM {reading.show(values)})"
    return _Filter(column.sql if column.is_key else None, column, condition, compares(column.sql, "=", values[0]))


def _bound(reading: Reading, plan: Plan, operator: str, text: str) -> _Filter:
    time = _time(plan)
    instant = "__t"
    if _BARE_DATE.fullmatch(text):
        instant = f"date_trunc('day', (__t::DATE + {int(operator == '<')})::TIMESTAMPTZ)"
    given = reading.show(_typed(reading, [text], INSTANT, "from" if operator == ">=" else "to"))
    sides = f"SELECT {instant} - to_microseconds(range) AS __t FROM {given}, range(2) ORDER BY range"
    keys = reading.db.sql(f"SELECT {time.sql} AS key, key::VARCHAR FROM ({sides})").to_arrow_table()
    at, before = keys[1].to_pylist()
    if at == before:
        raise UsageError(f"{text} would cut the bucket of {plan.name} that starts at {at}. Use a bucket's start.")
    kind = next(key.type for key in plan.keys if key.name == time.key)
    column = next((column for column in plan.columns if column.sql == time.key), None)
    return _Filter(time.key, column, f"{operator} {literal(at)}::{kind}", compares(time.key, operator, keys[0][:1]))


def _coarser(reading: Reading, plan: Plan, grain: str) -> str:
    """The time key at a grain. No bucket of the view may straddle two of the new ones."""
    time = _time(plan)
    if grain not in GRAINS:
        raise UsageError(f"There is no grain {grain}. {suggest(grain, GRAINS)}")
    starts = (
        f"SELECT date_trunc('{grain}', TIMESTAMPTZ '2024-01-01' + range * INTERVAL 1 {grain}) AS start FROM range(60)"
    )
    sides = f"SELECT start, start - to_microseconds(range) AS __t FROM ({starts}), range(2)"
    if reading.db.sql(f"SELECT 1 FROM ({sides}) GROUP BY start HAVING count(DISTINCT {time.sql}) = 1").fetchall():
        raise UsageError(f"The buckets of {plan.name} don't fit into {grain}s. Choose a coarser grain.")
    kind = next(key.type for key in plan.keys if key.name == time.key)
    return f"date_trunc('{grain}', {time.key})::{kind} AS {time.key}"


def _regrouped(plan: Plan, selection: Selection) -> Plan:
    """The plan that finishes the same state under fewer keys."""
    if plan.repeat:
        raise UsageError(f"{plan.name} lists events and has no aggregates to roll up. Group it in SQL.")
    kept = {key.name for key in plan.keys}
    if selection.by is not None:
        columns = [_column(plan, name) for name in selection.by]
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
