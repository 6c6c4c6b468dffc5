"""How far a recomputed period is from the answer that it replaces, from 0 (the same) to 1 (nothing in common).

It is measured on stored state, slice by slice, so it works for a period of any size. For a number, it is the sum
of the groups' differences over the sum of their larger values. For anything else, it is the share of groups or
distinct values that differ. A view's drift is that of its worst aggregate.

Where no threshold hangs on it, a large view's drift is estimated from a sample of its groups.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from twintide.core.cluster import Cluster
from twintide.core.engine import NUMBER, PERIOD, listed, run
from twintide.core.kernel.merge import Merge, deal, merges_of, merging_engine
from twintide.core.plan import Plan, Relation
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Piece
from twintide.core.state.snapshot import Snapshot

_DIGITS = 9
"""Floating-point sums depend on their order, and a smaller difference is no drift."""
_SAMPLE_ROWS = 50_000
_SAMPLE_SLICES = 8
Distances = dict[int, list[tuple[float, float]]]
"""For each period and state, how much differs and of how much."""


class Drift(NamedTuple):
    value: float
    sampled: bool


def drifts(
    pinned: Snapshot, cluster: Cluster, recomputed: Mapping[str, Mapping[int, Piece]]
) -> dict[tuple[str, int], Drift]:
    """By view and period, wherever the view had a whole answer before."""
    work: dict[str, tuple[Plan, Sequence[Piece]]] = {}
    strides: dict[Hashable, dict[tuple[int, int], int]] = {}
    for view in recomputed.keys() & pinned.definitions.views.keys():
        plan, history = pinned.definitions.views[view], pinned.history(view)
        periods = sorted(recomputed[view].keys() - pinned.building(plan))
        settled = pinned.objects.parts(Piece, [entry.piece for entry in history.pick(pinned.objects, periods).values()])
        before = [Piece.joined(settled), *(piece.within(periods) for piece in pinned.speed_pieces(view))]
        work[view] = plan, [Piece.joined(recomputed[view][period] for period in periods), *before]
        sampled = periods if pinned.definitions.settings_of(view).max_drift is None else []
        strides[view] = {(n, p): stride for p in sampled for n, stride in _strides(recomputed[view][p]).items()}
    merges, estimated = _thinned(merges_of(work), {view for view in work if strides[view]})
    estimated |= {(view, period) for view in work for _, period in strides[view]}
    tasks = deal(merges, cluster.slots)
    slices: defaultdict[Hashable, defaultdict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for measured in cluster.map(partial(_measure, strides), tasks) if tasks else ():
        for owner, relation, distances in measured:
            for period, each in distances.items():
                slices[owner, period][relation].append(each)
    found = {}
    for view, (_, (after, *_)) in work.items():
        for period in after.periods:
            value = max(map(_worst, slices[view, period].values()), default=0.0)
            found[view, period] = Drift(value, (view, period) in estimated)
    return found


def _thinned(merges: Sequence[Merge], sampled: Collection[Hashable]) -> tuple[list[Merge], set[Hashable]]:
    """Where the same periods fill many slices, a few that are evenly spaced; and the periods that this touches."""
    alike = defaultdict(list)
    for merge in merges:
        alike[merge.owner, merge.number, merge.period_slice].append(merge)
    kept, touched = list[Merge](), set[Hashable]()
    for (view, *_), some in alike.items():
        step = -(-len(some) // _SAMPLE_SLICES) if view in sampled else 1
        kept += some[step // 2 :: step]
        if step > 1:
            touched |= {(view, tile.bounds[PERIOD][0]) for merge in some for tile in merge.pieces[0].tiles}
    return kept, touched


def _strides(piece: Piece) -> dict[int, int]:
    """For each relation that is large enough to sample, one group in how many is taken."""
    rows: Counter[int] = Counter()
    for tile in piece.tiles:
        rows[tile.relation] += tile.rows
    return {number: -(-count // _SAMPLE_ROWS) for number, count in rows.items() if count > _SAMPLE_ROWS}


def _worst(slices: Sequence[Sequence[tuple[float, float]]]) -> float:
    return max((round(float(part / whole), _DIGITS) for part, whole in np.sum(slices, axis=0) if whole), default=0.0)


def _measure(
    strides: Mapping[Hashable, Mapping[tuple[int, int], int]], objects: Objects, merges: Sequence[Merge]
) -> list[tuple[Hashable, int, Distances]]:
    measured = []
    for merge in merges:
        sides = {"after": merge.read(objects, merge.pieces[:1]), "before": merge.read(objects, merge.pieces[1:])}
        tables = {f"__{side}": rows for side, rows in sides.items() if rows is not None}
        cases = [f"WHEN {p} THEN {stride}" for (n, p), stride in strides[merge.owner].items() if n == merge.number]
        sample = f"hash({listed(merge.relation.key_names)}) % (CASE {PERIOD} {' '.join(cases)} ELSE 1 END)::UBIGINT = 0"
        after, before = (
            f"FROM ({merge.relation.typed(None if rows is None else f'__{side}')}) WHERE {sample if cases else 'true'}"
            for side, rows in sides.items()
        )
        filled = {field.name for rows in tables.values() for field in rows.schema if not pa.types.is_null(field.type)}
        sums = run(merging_engine(), _distances(merge.relation, filled, after, before), **tables)
        found = {}
        for period, *values in zip(*(column.fill_null(0).to_pylist() for column in sums.columns), strict=True):
            found[period] = list(zip(values[::2], values[1::2], strict=True))
        measured.append((merge.owner, merge.number, found))
    return measured


def _distances(relation: Relation, filled: Collection[str], after: str, before: str) -> str:
    states = [(state.merge, state.name, NUMBER.fullmatch(state.type)) for state in relation.states]
    # A state that is NULL on both sides differs nowhere.
    skipped = {n for n, state in enumerate(relation.states) if state.name not in filled}
    merged, sums = [], []
    for n, (merge, value, number) in enumerate(states or [("max", "1", True)]):
        if n in skipped:
            sums += ["0", "0"]
            continue
        a, b, typed = f"a{n}", f"b{n}", f"{value}::DOUBLE" if number else value
        merged += [f"{merge}({typed}) FILTER (__new) AS {a}", f"{merge}({typed}) FILTER (NOT __new) AS {b}"]
        if number:
            a, b = (f"(CASE WHEN isfinite({each}) THEN {each} ELSE 0 END)" for each in (a, b))
            sums += [f"sum(least(abs({a} - {b}), greatest(abs({a}), abs({b}))))", f"sum(greatest(abs({a}), abs({b})))"]
        else:
            sums += [f"count(*) FILTER ({a} IS DISTINCT FROM {b})::DOUBLE", "count(*)::DOUBLE"]
    both = f"SELECT *, true AS __new FROM ({after}) UNION ALL SELECT *, false FROM ({before})"
    groups = f"SELECT {listed([PERIOD, *merged])} FROM ({both}) GROUP BY {listed([PERIOD, *relation.key_names])}"
    return f"SELECT {PERIOD}, {listed(sums)} FROM ({groups}) GROUP BY 1"
