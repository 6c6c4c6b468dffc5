"""Recomputing a source's views from the raw bytes in the archive."""

from bisect import bisect_right
from collections import Counter, defaultdict
from functools import partial
from math import ceil

from twintide.batch.scope import Work, computable
from twintide.batch.suites import source_suite
from twintide.batch.tasks import Job, Result, Seen, as_read, deduplicated, if_unique, split_by_id, with_hashes
from twintide.core.cluster import Cluster, Shelf
from twintide.core.engine import PERIOD
from twintide.core.errors import TwintideError
from twintide.core.kernel.duplicates import Buckets
from twintide.core.kernel.merge import merge_pieces
from twintide.core.kernel.run import RUN_ROWS, gather
from twintide.core.plan import rejects_name
from twintide.core.protocol.pin import pin_of
from twintide.core.protocol.publish import Recomputed
from twintide.core.state.parts import Piece, Tally
from twintide.core.state.snapshot import Snapshot

_ARCHIVED_A_BUCKET = 32 << 20
_HASHES_A_BUCKET = 5_000_000
_MOST_HASHED = 10**9
"""Among more events, two different ones are likely to share a hash."""
_RECENT_PERIODS = 7


def recompute(pinned: Snapshot, cluster: Cluster, work: Work, shelf: Shelf) -> Recomputed:
    """If the source has checks, its accepted events are left on the shelf for them."""
    pin, definitions = pin_of(pinned), pinned.definitions
    suite = source_suite(definitions, work.source)
    job = Job(pin.definitions, work.source, work.periods, pin.born, suite.select if suite.checks else None)
    results = _scan(pinned, cluster, work, job, shelf if suite.checks else None) if work.files else []
    filed = _periods_by_file(work, sum((seen for _, seen in results), Counter()))

    computed = gather(pieces for pieces, _ in results)
    everything = frozenset(period for periods in filed.values() for period in periods)
    plans = {plan.name: plan for plan in definitions.plans(work.source)}
    scope = (
        {view: computable(pinned, work.source, view, everything) for view in plans}
        if work.periods is None
        else work.periods
    )
    blank = {view: Piece(periods=dict.fromkeys(periods, Tally())) for view, periods in scope.items()}
    merges = {view: (plans[view], [blank[view], computed.get(view, Piece()).within(scope[view])]) for view in scope}
    merged = merge_pieces(cluster, merges, pin.born, by_period=True)
    pieces = {view: _by_period(piece) for view, piece in merged.items()}
    return Recomputed(work.source, pieces, filed if work.periods is None else None)


def _scan(pinned: Snapshot, cluster: Cluster, work: Work, job: Job, shelf: Shelf | None) -> list[Result]:
    """Copies of an event must meet, so events are shuffled by id; but first only their hashes, if copies are rare."""
    names, scanned = [file.name for file in work.files], sum(file.records for file in work.files)
    if not pinned.definitions.sources[work.source].id:
        return cluster.scan(names, partial(as_read, job), shelf)
    intake = rejects_name(work.source)
    recent = sorted(pinned.history(intake).periods)[-_RECENT_PERIODS:]
    tallies = pinned.tallies(intake, {*work.periods[intake], *recent} if work.periods else None)
    periods = sorted(work.periods[intake] & tallies.keys()) if work.periods else []
    if not shelf and scanned < _MOST_HASHED and not any(tally.duplicate for tally in tallies.values()):
        count = ceil(scanned / _HASHES_A_BUCKET)
        found = cluster.shuffle(names, partial(with_hashes, job, count), count, if_unique)
        if None not in found:
            return [result for results in found for result in results or ()]

    # A bucket's events are in memory together, so their number and their size are both bounded.
    records = {period: tallies[period].read for period in periods}
    fill = max(scanned / RUN_ROWS, cluster.size(names) / _ARCHIVED_A_BUCKET) * (sum(records.values()) or scanned)
    buckets = Buckets(ceil(fill / scanned / cluster.slots) * cluster.slots, records)
    return cluster.shuffle(names, partial(split_by_id, job, buckets), buckets.count, partial(deduplicated, job), shelf)


def _by_period(piece: Piece) -> dict[int, Piece]:
    tiles = defaultdict(list)
    for tile in piece.tiles:
        tiles[tile.bounds[PERIOD][0]].append(tile)
    return {p: Piece(periods={p: tally}, tiles=tuple(tiles[p])) for p, tally in piece.periods.items()}


def _periods_by_file(work: Work, seen: Seen) -> dict[str, tuple[int, ...]]:
    firsts = [file.first for file in work.files]
    found: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for (commit, period), records in seen.items():
        found[firsts[bisect_right(firsts, commit) - 1]][period] += records
    for file in work.files:
        if (records := found[file.first].total()) != file.records:
            raise TwintideError(
                f"The archive file {file.name} has {records:,} records, and should have {file.records:,}. "
                "Nothing was published. Restore the file, and run this again."
            )
    return {file.name: tuple(sorted(found[file.first])) for file in work.files}
