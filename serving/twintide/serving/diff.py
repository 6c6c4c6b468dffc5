"""What the last batch run changed in a view: its rows at that run's cut, just before and just after."""

import pyarrow as pa

from twintide.core.engine import listed, quote
from twintide.core.plan import Plan
from twintide.core.state.parts import Correction, Coverage
from twintide.serving.reading import Reading
from twintide.serving.scope import sharing_buckets

_ROUNDING = 1e-9
"""Floating-point sums depend on their order, and a difference this small is no correction."""


def diff_rows(reading: Reading, plan: Plan) -> pa.Table:
    snapshot = reading.snapshot
    history = snapshot.history(plan.name)
    correction = Correction(periods=(), before=Coverage(), speed=())
    if history.correction:
        correction = snapshot.objects.parts(Correction, [history.correction])[0]
    periods = sharing_buckets(snapshot, plan, correction.periods)
    untouched = history.pick(snapshot.objects, periods.difference(correction.periods))
    before = correction.before.but(entries=untouched | correction.before.entries)

    def rows(coverage: Coverage) -> str:
        speed = [piece.within(periods) for piece in snapshot.speed_pieces(plan.name, correction.speed, coverage)]
        return reading.finished(plan, [*snapshot.batch_pieces(coverage, periods), *speed])

    sides = f"WITH __before AS ({rows(before)}), __after AS ({rows(history)})"
    return reading.db.sql(f"{sides} {_changes(plan)}").to_arrow_table()


def _changes(plan: Plan) -> str:
    keys = [quote(column.name) for column in plan.columns if not column.aggregated]
    values = [column for column in plan.columns if column.aggregated]
    if plan.repeat or {key.name for key in plan.keys} - {column.sql for column in plan.columns}:
        # The columns don't identify a row, so rows can only be said to come and go.
        return """SELECT 'removed' AS change, * FROM (FROM __before EXCEPT ALL FROM __after)
            UNION ALL SELECT 'added', * FROM (FROM __after EXCEPT ALL FROM __before) ORDER BY ALL"""
    differs = ["b.__there IS NULL", "a.__there IS NULL"]
    shown = [f"coalesce(a.{key}, b.{key}) AS {key}" for key in keys]
    for column in values:
        old, new = f"b.{quote(column.name)}", f"a.{quote(column.name)}"
        close = (
            f"isfinite({old}) AND abs({old} - {new}) <= {_ROUNDING} * abs({old})"
            if column.type == "DOUBLE"
            else "false"
        )
        differs.append(f"({old} IS DISTINCT FROM {new} AND ({close}) IS NOT true)")
        shown += [f"{old} AS {quote(f'{column.name}_before')}", f"{new} AS {quote(f'{column.name}_after')}"]
    change = "CASE WHEN b.__there IS NULL THEN 'added' WHEN a.__there IS NULL THEN 'removed' ELSE 'changed' END"
    matched = " AND ".join(f"a.{key} IS NOT DISTINCT FROM b.{key}" for key in keys) or "a.__there = b.__there"
    old_rows, new_rows = (f"(SELECT *, true AS __there FROM {side})" for side in ("__before", "__after"))
    return f"""SELECT {change} AS change, {listed(shown)}
        FROM {old_rows} b FULL JOIN {new_rows} a ON {matched}
        WHERE {" OR ".join(differs)} ORDER BY {listed(str(n + 2) for n in range(len(shown)))}"""
