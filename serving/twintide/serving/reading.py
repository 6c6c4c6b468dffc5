"""One SQL query's reads, all from one snapshot."""

from collections.abc import Collection, Sequence
from itertools import count

import pyarrow as pa

from twintide.core.engine import Connection
from twintide.core.kernel.periods import moment
from twintide.core.plan import Plan
from twintide.core.state.parts import Piece
from twintide.core.state.scan import empty_states, read_rows
from twintide.core.state.snapshot import Snapshot
from twintide.serving.answer import Answer, Position
from twintide.serving.pruning import Test, everything
from twintide.serving.scope import Scope


class Reading:
    """Loads the state that a query needs, and keeps track of what its answer must say about it."""

    def __init__(self, snapshot: Snapshot, db: Connection) -> None:
        self.snapshot, self.db = snapshot, db
        self._tables = count()
        self.scopes: list[Scope] = []

    def view(self, plan: Plan, wanted: Test = everything) -> str:
        """A query for the view's rows from both layers, which has at least those that are wanted."""
        self.scopes.append(scope := Scope(self.snapshot, plan, wanted))
        return self.finished(plan, scope.pieces, wanted)

    def finished(self, plan: Plan, pieces: Sequence[Piece], wanted: Test = everything) -> str:
        states = [
            read_rows(self.snapshot.objects, pieces, relation, lambda tile: wanted(tile.bounds))
            for relation in range(len(plan.relations))
        ]
        names = [None if rows is None else self.show(rows) for rows in states]
        return without_states(plan, empty_states(states[0])).finish(plan.state(names))

    def show(self, rows: pa.Table) -> str:
        """A name under which this query's SQL can read the rows."""
        name = f"__rows{next(self._tables)}"
        self.db.register(name, rows)
        return name


def without_states(plan: Plan, empty: Collection[str]) -> Plan:
    aggregates = plan.aggregates
    for state in (state for state in plan.relations[0].states if state.name in empty):
        aggregates = tuple(sql.replace(f"{state.merge}({state.name})", f"NULL::{state.type}") for sql in aggregates)
    return plan.but(aggregates=aggregates)


def answer(snapshot: Snapshot, rows: pa.Table, scopes: Sequence[Scope]) -> Answer:
    gaps = tuple(gap for scope in scopes for gap in scope.gaps)
    settled = not gaps and not any(scope.fresh for scope in scopes)
    return Answer(rows, settled, position(snapshot), gaps, snapshot.definitions.zone)


def position(snapshot: Snapshot) -> Position:
    at = snapshot.manifest.committed_at
    return Position(snapshot.manifest.head, moment(at / 1000, snapshot.definitions.zone) if at else None)
