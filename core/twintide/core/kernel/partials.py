"""Running a view over events. An event that the view fails on is left out of that view alone, and counted."""

from dataclasses import dataclass, field

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import PERIOD, Connection, cause, listed, run, showing
from twintide.core.plan import EVENTS, Plan

_MOST_TRIES = 256
_BY_VALUE = (duckdb.DataError, duckdb.InvalidInputException, duckdb.NotImplementedException, duckdb.BinderException)
"""What a value can cause. Anything else, such as running out of memory, fails the task."""


@dataclass
class Partials:
    runs: list[list[pa.Table]] = field(default_factory=list)
    """State rows, with a table for each relation."""
    failed: list[pa.Table] = field(default_factory=list)
    error: str = ""


def partials(db: Connection, plan: Plan, events: pa.Table) -> Partials:
    found = Partials()
    pending = [events]
    for tries, rows in enumerate(pending):
        try:
            with showing(db, **{EVENTS: rows}):
                queries = (relation.partial(plan.rows, for_tiles=True) for relation in plan.relations)
                found.runs.append([db.sql(query).to_arrow_table() for query in queries])
        except _BY_VALUE as error:
            found.error = found.error or cause(error)
            if not tries and (failing := _failing(db, plan, rows)) is not None:
                found.failed.append(rows.filter(failing).select([PERIOD]))
                pending.append(rows.filter(pc.invert(failing)))
            elif rows.num_rows > 1 and len(pending) < _MOST_TRIES:
                pending += [rows.slice(0, rows.num_rows // 2), rows.slice(rows.num_rows // 2)]
            else:
                found.failed.append(rows.select([PERIOD]))
    return found


def _failing(db: Connection, plan: Plan, events: pa.Table) -> pa.Array | None:
    """Which events an expression raises on, in one pass. Faults in a join or a sum are found only by halving."""
    numbers = pa.arange(0, events.num_rows)
    computed = f"hash({listed(['0', *plan.expressions.values()])})"
    query = f"SELECT __row FROM {plan.origin} WHERE try(CASE WHEN {plan.where} THEN {computed} ELSE 0 END) IS NULL"
    try:
        rows = run(db, query, **{EVENTS: events.append_column("__row", numbers)})[0]
    except _BY_VALUE:
        return None
    return pc.is_in(numbers, rows.combine_chunks()) if len(rows) else None
