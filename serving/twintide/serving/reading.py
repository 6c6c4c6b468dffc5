"""One query's reads, all from one snapshot."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count

import pyarrow as pa

from twintide.core.engine import Connection, run
from twintide.core.errors import counted
from twintide.core.kernel.periods import moment, period_ends, period_start
from twintide.core.plan import Plan, rejects_name
from twintide.core.state.manifest import EVER
from twintide.core.state.parts import Piece, Tally
from twintide.core.state.scan import comparable, read_rows
from twintide.core.state.snapshot import Snapshot
from twintide.serving.answer import Answer, Gap, Position, Reason
from twintide.serving.pruning import Test, everything


class Reading:
    """Loads the state that a query needs, and keeps track of what its answer must say about it."""

    def __init__(self, snapshot: Snapshot, db: Connection) -> None:
        self.snapshot, self.db = snapshot, db
        self._zone = snapshot.definitions.zone
        self._tables = count()
        self._gaps: list[Gap] = []
        self._fresh = False

    def merged(self, plan: Plan, wanted: Test = everything) -> str:
        """A query for the view's state in both layers, which has at least the rows that are wanted."""
        snapshot = self.snapshot
        tallies, building = snapshot.tallies(plan.name), snapshot.building(plan)
        # A period that lost all its records is in neither layer after a rebuild, and must still be named.
        lost = (period for gap in snapshot.manifest.sources[plan.source].gaps for period in gap.periods)
        periods = self._periods(plan, sorted({*tallies, *building, *lost}), wanted)
        speed = [piece.within(periods.intersection(piece.periods)) for piece in snapshot.speed_pieces(plan.name)]
        self._fresh |= any(piece.periods for piece in speed)
        self._note_gaps(plan, periods, tallies, building, wanted)
        return self.state(plan, [*snapshot.batch_pieces(snapshot.history(plan.name), periods), *speed], wanted)

    def state(self, plan: Plan, pieces: Sequence[Piece], wanted: Test = everything) -> str:
        tables: list[str | None] = []
        for relation in range(len(plan.relations)):
            rows = read_rows(self.snapshot.objects, pieces, relation, lambda tile: wanted(tile.bounds))
            tables.append(None if rows is None else self.show(rows))
        return plan.state(tables)

    def show(self, rows: pa.Table) -> str:
        """A name under which this query's SQL can read the rows."""
        name = f"__rows{next(self._tables)}"
        self.db.register(name, rows)
        return name

    def answer(self, rows: pa.Table) -> Answer:
        return Answer(rows, not self._fresh and not self._gaps, position(self.snapshot), tuple(self._gaps), self._zone)

    def sharing_buckets(self, plan: Plan, periods: Collection[int]) -> set[int]:
        """These periods, and all others that have a say in the same rows."""
        known = {*periods, *self.snapshot.tallies(plan.name)}
        if plan.time is None or plan.limit or plan.distinct:
            return known if periods else set()
        spans = self._spans(plan, sorted(known))
        edges = {edge for period in periods for edge in spans[period]}
        return {period for period, span in spans.items() if not edges.isdisjoint(span)}

    def _periods(self, plan: Plan, periods: Sequence[int], wanted: Test) -> set[int]:
        """The periods whose events can reach a wanted row."""
        if plan.time is None or wanted is everything:
            return set(periods)
        spans = self._spans(plan, periods)
        return {period for period, (low, high) in spans.items() if wanted({plan.time.key: (low, high, False)})}

    def _spans(self, plan: Plan, periods: Sequence[int]) -> dict[int, tuple[int, int]]:
        """The time key of each period's first and last instant."""
        edges = [period * 10**6 for period in periods] + [end * 10**6 - 1 for end in self._ends(plan, periods)]
        keys = self._time_keys(plan, edges)
        return {period: (keys[n], keys[len(periods) + n]) for n, period in enumerate(periods)}

    def _time_keys(self, plan: Plan, micros: Sequence[int]) -> list[int]:
        assert plan.time
        instants = pa.table({"__t": pa.array(micros, pa.timestamp("us", "UTC"))})
        keys = comparable(run(self.db, f"SELECT {plan.time.sql} FROM __instants", __instants=instants)[0])
        assert keys is not None
        return list(keys.to_pylist())

    def _ends(self, plan: Plan, periods: Sequence[int]) -> list[int]:
        return period_ends(self.db, self.snapshot.definitions.sources[plan.source].period, periods)

    def _note_gaps(
        self, plan: Plan, periods: set[int], tallies: Mapping[int, Tally], building: set[int], wanted: Test
    ) -> None:
        def note(among: Iterable[int], reason: Reason, detail: str) -> None:
            self._note_periods(plan, periods.intersection(among), reason, detail)

        snapshot = self.snapshot
        retained, stale = snapshot.retained(plan.source, periods), snapshot.stale(plan.name)
        self._note_expiry(plan, wanted)
        note(building - retained, "expired", "The view is newer than these events, whose raw records have expired.")
        note(stale - building - retained, "expired", "The parser or a table has changed, and the raw records expired.")
        note(building & retained, "building", "The view is newer than these events. The next batch run adds them.")
        for period, failures in snapshot.held(plan.source).items():
            note([period], "failed", f"The batch layer's result is held back: {failures}.")
        if snapshot.misfiled(plan.source):
            detail = "Times are read differently now, so events can move anywhere until the next batch run."
            self._gaps.append(Gap(plan.name, None, None, "stale", detail))
        else:
            note(stale & retained, "stale", "The parser or a reference table has changed since the last batch run.")
        for period in sorted(period for period in periods & tallies.keys() if tallies[period].failed):
            tally = tallies[period]
            note([period], "failed", f"The view failed on {counted(tally.failed, 'event')}: {tally.error}")
        for gap in snapshot.manifest.sources[plan.source].gaps:
            if gap.kind == "stopped":
                self._gaps.append(Gap(plan.name, None, None, "stale", gap.detail))
            elif gap.kind == "unsealed":
                note(gap.periods, "lost" if gap.accepted else "stale", gap.detail)
            elif self._reaches_back(plan, wanted, gap.noticed):
                # Nobody has seen the times of unread events, but they came before they were missed.
                self._gaps.append(Gap(plan.name, None, moment(gap.noticed / 1000, self._zone), "lost", gap.detail))

    def _note_expiry(self, plan: Plan, wanted: Test) -> None:
        mark = self.snapshot.history(plan.name).expired
        if plan.name == rejects_name(plan.source):
            mark = self.snapshot.manifest.sources[plan.source].expired
        if mark == EVER:
            return
        # After a change of the source's period, the mark can lie inside one, which has then expired as a whole.
        if (start := period_start(mark, self.snapshot.definitions.sources[plan.source].period, self._zone)) < mark:
            (mark,) = self._ends(plan, [start])
        if self._reaches_back(plan, wanted, mark * 1000 - 1):
            self._gaps.append(Gap(plan.name, None, moment(mark, self._zone), "expired", "Retention has removed this."))

    def _reaches_back(self, plan: Plan, wanted: Test, millis: int) -> bool:
        """Whether an event before this time can reach a wanted row."""
        return not plan.time or wanted({plan.time.key: (EVER, self._time_keys(plan, [millis * 1000])[0], False)})

    def _note_periods(self, plan: Plan, periods: Collection[int], reason: Reason, detail: str) -> None:
        starts = sorted(periods)
        spans: list[list[int]] = []
        for start, end in zip(starts, self._ends(plan, starts) if starts else (), strict=True):
            if spans and spans[-1][1] == start:
                spans[-1][1] = end
            else:
                spans.append([start, end])
        self._gaps += [Gap(plan.name, moment(a, self._zone), moment(b, self._zone), reason, detail) for a, b in spans]


def position(snapshot: Snapshot) -> Position:
    at = snapshot.manifest.committed_at
    return Position(snapshot.manifest.head, moment(at / 1000, snapshot.definitions.zone) if at else None)
