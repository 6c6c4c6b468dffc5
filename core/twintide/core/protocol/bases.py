"""Bases: a view without time reads all its periods, so their batch segments are merged ahead of the reader.

Time is cut into aligned stretches of 4, 16, 64… periods, and each stretch that is over gets a base, merged from those
of its quarters. A read takes at most three of each length, and a late event costs one merge for each length.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from twintide.core.cluster import Cluster
from twintide.core.engine import PERIOD
from twintide.core.kernel.merge import merge_pieces
from twintide.core.plan import Plan, Relation
from twintide.core.protocol.pin import pin_of, replace_histories
from twintide.core.state.history import Base, Bases
from twintide.core.state.parts import Piece, Tally
from twintide.core.state.snapshot import Snapshot

FAN_IN = 4
_LEVELS = 9
_MOST_A_STEP = 256
Stretch = tuple[int, int]


class _Undated(Relation):
    """Merges rows of all periods as if they had this one."""

    period: int

    def typed(self, table: str | None) -> str:
        return f"SELECT * REPLACE (({self.period})::BIGINT AS {PERIOD}) FROM ({super().typed(table)})"


def due_stretches(snapshot: Snapshot, plan: Plan) -> list[Stretch]:
    """The shortest stretches in which a read would take more than one batch segment."""
    if plan.time:
        return []
    history = snapshot.history(plan.name)
    unit = 86_400 if snapshot.definitions.sources[plan.source].period == "day" else 3600
    # Most late events are for the newest period or the one before, so a stretch with either stays open.
    now = snapshot.objects.clock() // 1000
    newest = max((period for period in history.periods if period <= now), default=now)
    spans = [*((base.start, base.end) for base in history.bases), *((period, period + 1) for period in history.loose)]
    for width in (unit * FAN_IN**level for level in range(1, _LEVELS + 1)):
        inside = defaultdict(list)
        for start, end in spans:
            inside[start // width * width].append(end)
        due = [
            (start, start + width)
            for start, ends in sorted(inside.items())
            if len(ends) > 1 and max(ends) <= start + width and start >= history.expired
            if not start <= newest < start + width + unit
            # Bases from before a change of the source's period are aligned otherwise, and none may overlap.
            if not any(base.start < start < base.end for base in history.bases)
        ]
        if due:
            return due[:_MOST_A_STEP]
    return []


def merge_bases(pinned: Snapshot, cluster: Cluster, plan: Plan, stretches: Sequence[Stretch]) -> None:
    objects, born, history = pinned.objects, pin_of(pinned).born, pinned.history(plan.name)
    below = {(a, b): [base for base in history.bases if a <= base.start < b] for a, b in stretches}
    work, inputs = {}, {}
    for (start, end), shorter in below.items():
        loose = history.pick(objects, [period for period in history.loose if start <= period < end])
        pieces = objects.parts(Piece, [*(base.piece for base in shorter), *(entry.piece for entry in loose.values())])
        inputs[start, end] = {period: Tally() for piece in pieces for period in piece.periods}
        relations = tuple(_Undated(**relation.model_dump(), period=start) for relation in plan.relations)
        work[start, end] = plan.but(relations=relations), [_dated(piece, start) for piece in pieces]
    merged = merge_pieces(cluster, work, born)
    for stretch, piece in merged.items():
        # Where a sum overflows, rows stay unmerged and keep their periods.
        if any(tile.bounds[PERIOD][:2] != (stretch[0],) * 2 for tile in piece.tiles):
            merged[stretch] = piece.but(periods=piece.periods | inputs[stretch])
    keys = objects.write_all(merged, born)
    lists = objects.write_all({stretch: Bases(bases=tuple(each)) for stretch, each in below.items() if each}, born)
    made = [Base(start=start, end=end, piece=key, below=lists.get((start, end))) for (start, end), key in keys.items()]
    kept = set(history.bases).difference(*below.values())
    bases = tuple(sorted([*kept, *made], key=lambda base: base.start))
    replace_histories(pinned, {plan.name: history.but(bases=bases)})


def _dated(piece: Piece, period: int) -> Piece:
    """All rows of a batch segment are live, and a tile that claims one period is read whole."""
    tiles = tuple(replace(tile, bounds=tile.bounds | {PERIOD: (period, period, False)}) for tile in piece.tiles)
    return Piece(periods={period: Tally()}, tiles=tiles)
