"""Recomputing a source's views from raw bytes, in one scan of the archive."""

import pickle
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil

import pyarrow as pa
import pyarrow.compute as pc

from twintide.batch.scope import Work, computable
from twintide.batch.suites import label, source_suite
from twintide.core.cluster import Aside, Batches, Cluster, Shelf
from twintide.core.engine import PERIOD, run
from twintide.core.errors import TwintideError
from twintide.core.kernel.duplicates import ARRIVAL, Buckets, repeats
from twintide.core.kernel.merge import merge_pieces
from twintide.core.kernel.parser import Parsed
from twintide.core.kernel.run import CHUNK_ROWS, Kernel, Output, chunks, count_periods, gather, load_kernel
from twintide.core.plan import rejects_name
from twintide.core.protocol.pin import pin_of
from twintide.core.protocol.publish import Recomputed
from twintide.core.state.objects import Objects, dump_rows, load_rows
from twintide.core.state.parts import Piece, Tally
from twintide.core.state.scan import in_periods
from twintide.core.state.snapshot import Snapshot
from twintide.core.state.tiles import TileWriter

_ARCHIVED_A_BUCKET = 32 << 20
Seen = Counter[tuple[int, int]]
"""How many records were read, by their `commit` in the archive and by period."""
Result = tuple[dict[str, Piece], Seen]


@dataclass(frozen=True)
class _Job:
    """What tasks need to know."""

    definitions: str
    source: str
    periods: dict[str, frozenset[int]] | None
    born: int
    checked: str | None
    """The columns that the source's checks need, as SQL."""


def recompute(pinned: Snapshot, cluster: Cluster, work: Work, shelf: Shelf) -> Recomputed:
    """If the source has checks, its accepted events are left on the shelf for them."""
    pin, definitions = pin_of(pinned), pinned.definitions
    suite = source_suite(definitions, work.source)
    job = _Job(pin.definitions, work.source, work.periods, pin.born, suite.select if suite.checks else None)
    aside = shelf if suite.checks else None
    names = [file.name for file in work.files]
    results: list[Result] = []
    if names and definitions.sources[work.source].id:
        # Copies of an event must meet, so parsed events are shuffled by id: cheaper than reading the archive twice.
        buckets = _buckets(pinned, cluster, work)
        split, task = partial(_split_by_id, job, buckets), partial(_deduplicated, job)
        results = cluster.shuffle(names, split, buckets.count, task, aside)
    elif names:
        results = cluster.scan(names, partial(_as_read, job), aside)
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


def _buckets(pinned: Snapshot, cluster: Cluster, work: Work) -> Buckets:
    """A bucket's events are in memory together, so their number and their size are both bounded."""
    scanned, records = sum(file.records for file in work.files), {}
    if work.periods is not None:
        intake = rejects_name(work.source)
        tallies = pinned.tallies(intake)
        records = {period: tallies[period].read for period in sorted(work.periods[intake] & tallies.keys())}
    fill = max(scanned / CHUNK_ROWS, cluster.size([file.name for file in work.files]) / _ARCHIVED_A_BUCKET)
    rounds = ceil(fill * (sum(records.values()) or scanned) / scanned / cluster.slots)
    return Buckets(max(1, rounds) * cluster.slots, records)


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


def _parse(job: _Job, kernel: Kernel, batches: Batches, carry: tuple[str, ...]) -> Iterator[tuple[Parsed, Seen]]:
    for chunk in chunks(batches):
        for parsed in kernel.parse(job.source, chunk, carry):
            seen: Seen = Counter()
            for rows, commit in ((parsed.events, "__commit"), (parsed.rejects, "commit")):
                counts = rows.group_by([commit, PERIOD], use_threads=False).aggregate([([], "count_all")])
                seen.update({(row[commit], row[PERIOD]): row["count_all"] for row in counts.to_pylist()})
            if job.periods is not None and not {period for _, period in seen} <= (
                wanted := job.periods[rejects_name(job.source)]
            ):
                parsed = Parsed(in_periods(parsed.events, wanted), in_periods(parsed.rejects, wanted))
            yield parsed, seen


def _as_read(job: _Job, objects: Objects, batches: Batches) -> Result | Aside[Result]:
    kernel = load_kernel(objects, job.definitions)
    output = Output(kernel, TileWriter(objects, job.born), job.periods)
    total: Seen = Counter()
    checked: list[pa.Table] = []
    for parsed, seen in _parse(job, kernel, batches, ("commit",)):
        output.add(job.source, parsed)
        checked += _checked(job, kernel, parsed.events)
        total += seen
    return _with_events((output.finish(), total), checked)


def _split_by_id(job: _Job, buckets: Buckets, objects: Objects, batches: Batches) -> Iterator[tuple[int, bytes]]:
    kernel = load_kernel(objects, job.definitions)
    for parsed, seen in _parse(job, kernel, batches, ARRIVAL):
        for bucket, events in buckets.split(kernel.db, parsed.events, kernel.definitions.sources[job.source].id):
            yield bucket, _share(events, parsed.rejects[:0], Counter())
        yield seen.total() % buckets.count, _share(parsed.events[:0], parsed.rejects, seen)


def _share(events: pa.Table, rejects: pa.Table, seen: Seen) -> bytes:
    """Compressed here, because the JVM copies each byte many times."""
    return pickle.dumps((dump_rows(events), dump_rows(rejects), seen))


def _deduplicated(job: _Job, objects: Objects, stored: Iterable[pa.Buffer]) -> Result | Aside[Result]:
    kernel = load_kernel(objects, job.definitions)
    tables: list[tuple[pa.Table, pa.Table]] = []
    total: Seen = Counter()
    for some_events, some_rejects, seen in map(pickle.loads, stored):
        tables.append((load_rows(some_events), load_rows(some_rejects)))
        total += seen
    events, rejects = map(pa.concat_tables, zip(*tables, strict=True))
    repeated = repeats(kernel.db, events, kernel.definitions.sources[job.source].id)
    duplicates = count_periods(events.select([PERIOD]).filter(repeated))
    output = Output(kernel, TileWriter(objects, job.born), job.periods)
    accepted = events.filter(pc.invert(repeated)) if duplicates else events
    output.add(job.source, Parsed(accepted, rejects), duplicates)
    return _with_events((output.finish(), total), _checked(job, kernel, accepted))


def _checked(job: _Job, kernel: Kernel, events: pa.Table) -> list[pa.Table]:
    return [run(kernel.db, f"SELECT {PERIOD}, {job.checked} FROM __accepted", __accepted=events)] if job.checked else []


def _with_events(result: Result, checked: list[pa.Table]) -> Result | Aside[Result]:
    if not checked:
        return result
    events = pa.concat_tables(checked)
    return Aside(result, {label(p): in_periods(events, [p]).drop_columns(PERIOD) for p in count_periods(events)})
