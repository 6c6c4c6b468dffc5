"""How far a recomputed period is from the answer that it replaces, from 0 (the same) to 1 (nothing in common).

It is measured on stored state, slice by slice, so it works for a period of any size. For a number, it is the sum
of the groups' differences over the sum of their larger values. For anything else, it is the share of groups or
distinct values that differ. A view's drift is that of its worst aggregate.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from twintide.core.cluster import Cluster
from twintide.core.engine import NUMBER, PERIOD, listed, run
from twintide.core.kernel.merge import Merge, deal_merges, merging_engine
from twintide.core.plan import Plan, Relation
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Piece
from twintide.core.state.snapshot import Snapshot

_DIGITS = 9
"""Floating-point sums depend on their order, and a smaller difference is no drift."""
Distances = list[tuple[float, float]]
"""For each state, how much differs and of how much."""


def drifts(
    pinned: Snapshot, cluster: Cluster, recomputed: Mapping[str, Mapping[int, Piece]]
) -> dict[tuple[str, int], float]:
    """By view and period, wherever the view had a whole answer before."""
    work: dict[tuple[str, int], tuple[Plan, Sequence[Piece]]] = {}
    for view in recomputed.keys() & pinned.definitions.views.keys():
        plan, history, speed = pinned.definitions.views[view], pinned.history(view), pinned.speed_pieces(view)
        for period in recomputed[view].keys() - pinned.building(plan):
            before = [*pinned.batch_pieces(history, [period]), *(piece.within([period]) for piece in speed)]
            work[view, period] = plan, [recomputed[view][period], *before]
    tasks = deal_merges(work, cluster.slots)
    slices: defaultdict[Hashable, defaultdict[int, list[Distances]]] = defaultdict(lambda: defaultdict(list))
    for measured in cluster.map(_measure, tasks) if tasks else ():
        for owner, relation, distances in measured:
            slices[owner][relation].append(distances)
    return {owner: max(map(_worst, slices[owner].values()), default=0.0) for owner in work}


def _worst(slices: Sequence[Distances]) -> float:
    return max((round(float(part / whole), _DIGITS) for part, whole in np.sum(slices, axis=0) if whole), default=0.0)


def _measure(objects: Objects, merges: Sequence[Merge]) -> list[tuple[Hashable, int, Distances]]:
    measured = []
    for merge in merges:
        sides = {"after": merge.read(objects, merge.pieces[:1]), "before": merge.read(objects, merge.pieces[1:])}
        tables = {f"__{side}": rows for side, rows in sides.items() if rows is not None}
        after, before = (merge.relation.typed(None if sides[side] is None else f"__{side}") for side in sides)
        sums = run(merging_engine(), _distances(merge.relation, after, before), **tables)
        values = [column[0].as_py() or 0.0 for column in sums.columns]
        measured.append((merge.owner, merge.number, list(zip(values[::2], values[1::2], strict=True))))
    return measured


def _distances(relation: Relation, after: str, before: str) -> str:
    states = [(state.merge, state.name, NUMBER.fullmatch(state.type)) for state in relation.states]
    merged, sums = [], []
    for n, (merge, value, number) in enumerate(states or [("max", "1", True)]):
        a, b, typed = f"a{n}", f"b{n}", f"{value}::DOUBLE" if number else value
        merged += [f"{merge}({typed}) FILTER (__new) AS {a}", f"{merge}({typed}) FILTER (NOT __new) AS {b}"]
        if number:
            a, b = (f"(CASE WHEN isfinite({each}) THEN {each} ELSE 0 END)" for each in (a, b))
            sums += [f"sum(least(abs({a} - {b}), greatest(abs({a}), abs({b}))))", f"sum(greatest(abs({a}), abs({b})))"]
        else:
            sums += [f"count(*) FILTER ({a} IS DISTINCT FROM {b})::DOUBLE", "count(*)::DOUBLE"]
    both = f"SELECT *, true AS __new FROM ({after}) UNION ALL SELECT *, false FROM ({before})"
    groups = f"SELECT {listed(merged)} FROM ({both}) GROUP BY {listed([PERIOD, *relation.key_names])}"
    return f"SELECT {listed(sums)} FROM ({groups})"
