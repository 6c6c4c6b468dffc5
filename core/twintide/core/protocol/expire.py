"""Retention. Each step marks a time before which periods have expired, and a mark never goes back."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.archive import archive_name
from twintide.core.cluster import Batches, Cluster
from twintide.core.engine import PERIOD
from twintide.core.kernel.periods import period_start
from twintide.core.kernel.run import RUN_ROWS, chunks, load_kernel
from twintide.core.plan import rejects_name
from twintide.core.protocol.catalog import FILES_A_STEP, replace_files, replicated
from twintide.core.protocol.pin import pin_of, replace_histories
from twintide.core.state.catalog import ArchiveFile
from twintide.core.state.history import History
from twintide.core.state.manifest import Manifest
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Correction, Entry, Piece
from twintide.core.state.snapshot import Snapshot

_SECONDS = {"h": 3600, "d": 86_400, "w": 7 * 86_400}


def horizon(snapshot: Snapshot, source: str, retention: str) -> int:
    """The start of the oldest period that retention keeps."""
    definitions = snapshot.definitions
    oldest = snapshot.objects.clock() // 1000 - int(retention[:-1]) * _SECONDS[retention[-1]]
    return period_start(oldest, definitions.sources[source].period, definitions.zone)


def expiring_views(snapshot: Snapshot) -> dict[str, int]:
    """The new mark of each view that has periods past its retention."""
    marks = {}
    for name, plan in snapshot.definitions.views.items():
        retention = snapshot.definitions.settings_of(name).retention
        if retention and not snapshot.misfiled(plan.source):
            mark = horizon(snapshot, plan.source, retention)
            if any(period < mark for period in snapshot.periods(name) | snapshot.building(plan)):
                marks[name] = mark
    return marks


def expire_views(pinned: Snapshot) -> None:
    replace_histories(pinned, {view: _from(pinned, view, mark) for view, mark in expiring_views(pinned).items()})


def _from(pinned: Snapshot, view: str, mark: int) -> History:
    objects, born, history = pinned.objects, pin_of(pinned).born, pinned.history(view)
    expired = max(mark, history.expired)
    history = history.revised(objects, born, {period: None for period in history.periods if period < mark})
    if history.correction:
        (old,) = objects.parts(Correction, [history.correction])
        entries = {period: entry for period, entry in old.before.entries.items() if period >= mark}
        periods = tuple(period for period in old.periods if period >= mark)
        kept = old.but(periods=periods, before=old.before.but(entries=entries, expired=expired))
        history = history.but(correction=objects.write(kept, born))
    return history.but(expired=expired)


def expiring_files(snapshot: Snapshot, source: str) -> tuple[int, list[ArchiveFile]]:
    """The source's new mark, and the files with records whose period and arrival are both before it.

    So a parser that puts events into the distant past loses none of them before it can be corrected.
    """
    retention = snapshot.definitions.sources[source].retention
    if not retention or snapshot.misfiled(source):
        return 0, []
    mark = horizon(snapshot, source, retention)
    return mark, list(islice(snapshot.catalog(source).older(mark), FILES_A_STEP))


def expire_records(pinned: Snapshot, cluster: Cluster, source: str) -> None:
    mark, files = expiring_files(pinned, source)
    if not files:
        return
    remains = {file.first: _remainder(pinned, cluster, source, file, mark) for file in files}
    rejects = pinned.objects.write(_without_old_rejects(pinned, source, mark), pin_of(pinned).born)

    def record(manifest: Manifest) -> Manifest:
        marked = manifest.with_source(source, expired=max(mark, manifest.sources[source].expired))
        return marked.with_histories({rejects_name(source): rejects})

    replace_files(pinned, source, remains, record)


def _remainder(pinned: Snapshot, cluster: Cluster, source: str, file: ArchiveFile, mark: int) -> ArchiveFile | None:
    """An event that is dated far ahead stays, and doesn't keep the rest of its file."""
    if not (periods := tuple(period for period in file.periods if period >= mark)):
        return None
    pin = pin_of(pinned)
    name, task = archive_name(pinned.manifest, source, pin.born), partial(_retained, pin.definitions, source, mark)
    records = cluster.rewrite([file.name], task, -(-file.records // RUN_ROWS), name)
    left = file.but(name=name, records=records, periods=periods, arrived=file.arrival, copies=None)
    return replicated(pinned, cluster, source, left) if records else None


def _retained(definitions: str, source: str, mark: int, objects: Objects, batches: Batches) -> Iterator[pa.Table]:
    kernel = load_kernel(objects, definitions)
    for chunk in chunks(batches):
        for parsed in kernel.parse(source, chunk.append_column("row", pa.arange(0, chunk.num_rows)), ("row",)):
            for rows, number in ((parsed.events, "__row"), (parsed.rejects, "row")):
                yield chunk.take(rows[number].filter(pc.greater_equal(rows[PERIOD], mark)))


def _without_old_rejects(pinned: Snapshot, source: str, mark: int) -> History:
    """Rejects are raw records, so they go with the archive's. The source's counts stay."""
    pin, view = pin_of(pinned), rejects_name(source)
    empty, basis, old = pinned.objects.write(Piece(), pin.born), pinned.manifest.views[view].basis, pinned.history(view)
    done = pinned.manifest.sources[source].expired
    fresh = Piece.joined(pinned.speed_pieces(view)).periods
    periods = [period for period in {*fresh, *(period for period in old.periods if period >= done)} if period < mark]
    batch = Piece(periods={period: entry.tally for period, entry in old.pick(pinned.objects, periods).items()})
    tallies = Piece.joined([batch, Piece(periods=fresh)]).periods
    counted = {period: Entry(cut=pin.cut, basis=basis, piece=empty, tally=tallies[period]) for period in periods}
    return old.revised(pinned.objects, pin.born, counted).but(correction=None)
