"""What of a view a read needs, and what its answer must say about that."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import pyarrow as pa

from twintide.core.engine import cursor
from twintide.core.errors import counted
from twintide.core.kernel.periods import moment, period_ends, period_start
from twintide.core.model import Model
from twintide.core.plan import Plan, TimeKey, rejects_name
from twintide.core.state.history import History
from twintide.core.state.manifest import EVER
from twintide.core.state.parts import Index, Tally
from twintide.core.state.reports import Held
from twintide.core.state.scan import comparable
from twintide.core.state.snapshot import Snapshot
from twintide.serving.answer import Gap, Reason
from twintide.serving.pruning import Test, everything
from twintide.serving.statements import select


class Scope:
    """The pieces of both layers that can have wanted rows, and the gaps among them. Threads may share it."""

    def __init__(self, snapshot: Snapshot, plan: Plan, wanted: Test) -> None:
        self._snapshot, self._plan, self._wanted, self._zone = snapshot, plan, wanted, snapshot.definitions.zone
        _prefetch(snapshot, plan)
        tallies, building = snapshot.tallies(plan.name), snapshot.building(plan)
        # A period that lost all its records is in neither layer after a rebuild, and must still be named.
        lost = (period for gap in snapshot.manifest.sources[plan.source].gaps for period in gap.periods)
        periods = self._periods(sorted({*tallies, *building, *lost}))
        speed = [piece.within(periods.intersection(piece.periods)) for piece in snapshot.speed_pieces(plan.name)]
        self.pieces = [*snapshot.batch_pieces(snapshot.history(plan.name), periods), *speed]
        self.fresh = any(piece.periods for piece in speed)
        self.gaps: list[Gap] = []
        self._note_gaps(periods, tallies, building)

    def _periods(self, periods: Sequence[int]) -> set[int]:
        """The periods whose events can reach a wanted row."""
        if (time := self._plan.time) is None or self._wanted is everything:
            return set(periods)
        spans = _spans(self._snapshot, self._plan, periods)
        return {period for period, (low, high) in spans.items() if self._wanted({time.key: (low, high, False)})}

    def _note_gaps(self, periods: set[int], tallies: Mapping[int, Tally], building: set[int]) -> None:
        def note(among: Iterable[int], reason: Reason, detail: str) -> None:
            self._note_periods(periods.intersection(among), reason, detail)

        snapshot, plan = self._snapshot, self._plan
        retained, stale = snapshot.retained(plan.source, periods), snapshot.stale(plan.name)
        self._note_expiry()
        note(building - retained, "expired", "The view is newer than these events, whose raw records have expired.")
        note(stale - building - retained, "expired", "The parser or a table has changed, and the raw records expired.")
        note(building & retained, "building", "The view is newer than these events. The next batch run adds them.")
        for period, failures in snapshot.held(plan.source).items():
            note([period], "failed", f"The batch layer's result is held back: {failures}.")
        if snapshot.misfiled(plan.source):
            detail = "Times are read differently now, so events can move anywhere until the next batch run."
            self.gaps.append(Gap(plan.name, None, None, "stale", detail))
        else:
            note(stale & retained, "stale", "The parser or a reference table has changed since the last batch run.")
        for period in sorted(period for period in periods & tallies.keys() if tallies[period].failed):
            tally = tallies[period]
            note([period], "failed", f"The view failed on {counted(tally.failed, 'event')}: {tally.error}")
        for gap in snapshot.manifest.sources[plan.source].gaps:
            if gap.kind == "stopped":
                self.gaps.append(Gap(plan.name, None, None, "stale", gap.detail))
            elif gap.kind == "unsealed":
                note(gap.periods, "lost" if gap.accepted else "stale", gap.detail)
            elif self._reaches_back(gap.noticed):
                # Nobody has seen the times of unread events, but they came before they were missed.
                self.gaps.append(Gap(plan.name, None, moment(gap.noticed / 1000, self._zone), "lost", gap.detail))

    def _note_expiry(self) -> None:
        snapshot, plan = self._snapshot, self._plan
        mark = snapshot.history(plan.name).expired
        if plan.name == rejects_name(plan.source):
            mark = snapshot.manifest.sources[plan.source].expired
        if mark == EVER:
            return
        # After a change of the source's period, the mark can lie inside one, which has then expired as a whole.
        if (start := period_start(mark, snapshot.definitions.sources[plan.source].period, self._zone)) < mark:
            (mark,) = _ends(self._snapshot, self._plan, [start])
        if self._reaches_back(mark * 1000 - 1):
            self.gaps.append(Gap(plan.name, None, moment(mark, self._zone), "expired", "Retention has removed this."))

    def _reaches_back(self, millis: int) -> bool:
        """Whether an event before this time can reach a wanted row."""
        if not (time := self._plan.time):
            return True
        return self._wanted({time.key: (EVER, _time_keys(self._snapshot, time, [millis * 1000])[0], False)})

    def _note_periods(self, periods: Collection[int], reason: Reason, detail: str) -> None:
        starts = sorted(periods)
        spans: list[list[int]] = []
        for start, end in zip(starts, _ends(self._snapshot, self._plan, starts) if starts else (), strict=True):
            if spans and spans[-1][1] == start:
                spans[-1][1] = end
            else:
                spans.append([start, end])
        view = self._plan.name
        self.gaps += [Gap(view, moment(a, self._zone), moment(b, self._zone), reason, detail) for a, b in spans]


def _prefetch(snapshot: Snapshot, plan: Plan) -> None:
    manifest, source = snapshot.manifest, snapshot.manifest.sources[plan.source]
    named: dict[str | None, type[Model]] = {segment.index: Index for segment in manifest.speed}
    named |= {manifest.views[plan.name].history: History, source.held: Held}
    snapshot.objects.prefetch({key: kind for key, kind in named.items() if key})


def sharing_buckets(snapshot: Snapshot, plan: Plan, periods: Collection[int]) -> set[int]:
    """These periods, and all others that have a say in the same rows."""
    known = {*periods, *snapshot.periods(plan.name)}
    if plan.time is None or plan.limit or plan.distinct:
        return known if periods else set()
    spans = _spans(snapshot, plan, sorted(known))
    edges = {edge for period in periods for edge in spans[period]}
    return {period for period, span in spans.items() if not edges.isdisjoint(span)}


def _spans(snapshot: Snapshot, plan: Plan, periods: Sequence[int]) -> dict[int, tuple[int, int]]:
    """The time key of each period's first and last instant."""
    assert plan.time
    edges = [period * 10**6 for period in periods] + [end * 10**6 - 1 for end in _ends(snapshot, plan, periods)]
    keys = _time_keys(snapshot, plan.time, edges)
    return {period: (keys[n], keys[len(periods) + n]) for n, period in enumerate(periods)}


def _time_keys(snapshot: Snapshot, time: TimeKey, micros: Sequence[int]) -> Sequence[int]:
    zone = snapshot.definitions.zone

    def keys() -> Sequence[int]:
        instants = pa.table({"__t": pa.array(micros, pa.timestamp("us", "UTC"))})
        found = comparable(select(zone, f"SELECT {time.sql} FROM __instants", {"__instants": instants})[0])
        assert found is not None
        return list(found.to_pylist())

    return snapshot.objects.cache.one(("time keys", zone, time.sql, *micros), keys, _room)


def _ends(snapshot: Snapshot, plan: Plan, periods: Sequence[int]) -> Sequence[int]:
    zone, unit = snapshot.definitions.zone, snapshot.definitions.sources[plan.source].period

    def ends() -> Sequence[int]:
        with cursor(zone) as db:
            return period_ends(db, unit, periods)

    return snapshot.objects.cache.one(("ends", zone, unit, *periods), ends, _room)


def _room(numbers: Sequence[int]) -> int:
    return 1024 + 80 * len(numbers)
