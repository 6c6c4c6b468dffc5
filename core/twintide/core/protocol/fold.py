"""Folding neighbouring speed segments into one, so that a read touches few."""

from collections.abc import Sequence

from twintide.core.cluster import Cluster
from twintide.core.kernel.merge import merge_pieces
from twintide.core.plan import rejects_plan
from twintide.core.protocol.swap import require, swap
from twintide.core.state.manifest import Manifest, Segment
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Index
from twintide.core.state.snapshot import read_snapshot

FAN_IN = 8
SMALL_BYTES = 1 << 20


def fold(objects: Objects, cluster: Cluster) -> bool:
    """Fold once, if there is something worth folding."""
    snapshot = read_snapshot(objects)
    manifest, born = snapshot.manifest, snapshot.born()
    # A pin that comes later is at or past today's head, so it can't fall inside this fold.
    cut = manifest.pin.cut if manifest.pin else manifest.head
    sides = [[segment for segment in manifest.speed if (segment.last <= cut) is below] for below in (True, False)]
    inputs = _worth_folding(sides[0]) or _worth_folding(sides[1])
    if not inputs:
        return False

    plans = [*map(rejects_plan, manifest.sources), *snapshot.definitions.views.values()]
    live = {manifest.views[plan.name].id: (plan, snapshot.speed_pieces(plan.name, inputs)) for plan in plans}
    index = Index(
        pieces=merge_pieces(cluster, {state: work for state, work in live.items() if work[1]}, born),
        inputs=tuple(
            read for each in snapshot.indexes(inputs) for read in each.inputs if read.commit > manifest.sealed
        ),
    )
    folded = Segment(index=objects.write(index, born), after=inputs[0].after, last=inputs[-1].last, size=index.size)

    def replace(current: Manifest) -> Manifest:
        require(set(inputs) <= set(current.speed), "The segments were folded or published meanwhile.")
        kept = [segment for segment in current.speed if segment not in inputs]
        if index.pieces or index.inputs:
            kept.append(folded)
        return current.but(speed=tuple(sorted(kept, key=lambda segment: segment.last)))

    swap(objects, replace, born)
    return True


def _worth_folding(segments: Sequence[Segment]) -> Sequence[Segment]:
    """The longest run in which each row's segment at least triples, so that a row is rewritten only a few times."""
    best: Sequence[Segment] = ()
    for start in range(len(segments)):
        total = largest = 0
        for end, segment in enumerate(segments[start:], start + 1):
            total, largest = total + segment.size, max(largest, segment.size)
            if end - start >= max(FAN_IN, len(best) + 1) and (3 * largest <= total or total <= SMALL_BYTES):
                best = segments[start:end]
    return best
