"""Folding neighbouring speed segments into one, so that a read touches few."""

from collections.abc import Sequence
from itertools import groupby

from twintide.core.cluster import Cluster
from twintide.core.kernel.merge import merge_pieces
from twintide.core.plan import rejects_plan
from twintide.core.protocol.limits import write_segment
from twintide.core.protocol.swap import require, swap
from twintide.core.state.manifest import Manifest, Segment
from twintide.core.state.objects import Objects
from twintide.core.state.pages import Link
from twintide.core.state.parts import Backlog, Index
from twintide.core.state.snapshot import Snapshot, read_snapshot

FAN_IN, FAN_IN_BUSY = 8, 32
MOST_INPUTS = 256
BACKLOG_LINKS = 32
SMALL_BYTES = 1 << 20


def fold(objects: Objects, cluster: Cluster, *, busy: bool = False) -> bool:
    """Fold once, if there is something worth folding. A job that is `busy` lets more segments gather first."""
    snapshot = read_snapshot(objects)
    manifest, born = snapshot.manifest, snapshot.born()
    # A pin that comes later is at or past today's head, so it can't fall inside this fold.
    cut = manifest.pin.cut if manifest.pin else manifest.head
    sides = [[segment for segment in manifest.speed if (segment.last <= cut) is below] for below in (True, False)]
    fan_in = FAN_IN_BUSY if busy else FAN_IN
    inputs = _worth_folding(sides[0], fan_in) or _worth_folding(sides[1], fan_in)
    if not inputs:
        return False

    plans = [*map(rejects_plan, manifest.sources), *snapshot.definitions.views.values()]
    live = {manifest.views[plan.name].id: (plan, snapshot.speed_pieces(plan.name, inputs)) for plan in plans}
    backlog = _backlog(snapshot, inputs, born)
    pieces = merge_pieces(cluster, {state: work for state, work in live.items() if work[1]}, born)
    folded = write_segment(objects, born, inputs[0].after, inputs[-1].last, pieces, Index(backlog=backlog))

    def replace(current: Manifest) -> Manifest:
        require(set(inputs) <= set(current.speed), "The segments were folded or published meanwhile.")
        kept = [segment for segment in current.speed if segment not in inputs]
        if pieces or backlog:
            kept.append(folded)
        return current.but(speed=tuple(sorted(kept, key=lambda segment: segment.last)))

    swap(objects, replace, born)
    return True


def _backlog(snapshot: Snapshot, segments: Sequence[Segment], born: int) -> tuple[Link, ...]:
    """Links to the segments' unsealed inputs. Each input is written once more, however many folds it waits through."""
    links: list[Link] = []
    indexes = snapshot.indexes(segment for segment in segments if segment.last > snapshot.manifest.sealed)
    for single, alike in groupby(indexes, lambda index: bool(index.inputs)):
        if single:
            links += Backlog.stored(snapshot.objects, born, {each.inputs[0].commit: each.inputs for each in alike})
        else:
            links += (link for index in alike for link in index.backlog if snapshot.is_unsealed(link))
    return Backlog.gathered(snapshot.objects, born, links, BACKLOG_LINKS)


def _worth_folding(segments: Sequence[Segment], fan_in: int) -> Sequence[Segment]:
    """The longest run in which each row's segment at least triples, so that a row is rewritten only a few times."""
    best: Sequence[Segment] = ()
    for start in range(len(segments)):
        if len(best) == MOST_INPUTS:
            break
        total = largest = 0
        for end, segment in enumerate(segments[start : start + MOST_INPUTS], start + 1):
            total, largest = total + segment.size, max(largest, segment.size)
            if end - start >= max(fan_in, len(best) + 1) and (3 * largest <= total or total <= SMALL_BYTES):
                best = segments[start:end]
    return best
