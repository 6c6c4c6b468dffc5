"""Publishing a batch run: all its periods, in all its views, in one swap."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from twintide.core.plan import rejects_name
from twintide.core.protocol.pin import pin_of, require_pin
from twintide.core.protocol.swap import Conflict, require, swap
from twintide.core.state.manifest import Manifest
from twintide.core.state.parts import Catalog, Correction, Coverage, Entry, History, Piece, Tally
from twintide.core.state.reports import Override, Report, Reports
from twintide.core.state.snapshot import Snapshot, read_snapshot


@dataclass(frozen=True)
class Recomputed:
    """One source's part of a run."""

    source: str
    pieces: Mapping[str, Mapping[int, Piece]]
    """By view and period."""
    refiled: Mapping[str, tuple[int, ...]] | None = None
    """For a run that rebuilt everything, each archive file's periods under the new clock."""
    reports: Mapping[int, Report] = field(default_factory=dict)
    """Also for the periods that are held back, which have no pieces."""
    overrides: tuple[Override, ...] = ()

    @property
    def tallies(self) -> dict[int, Tally]:
        return {
            period: piece.periods[period] for period, piece in self.pieces.get(rejects_name(self.source), {}).items()
        }


def publish(pinned: Snapshot, results: Sequence[Recomputed]) -> Snapshot:
    """Advance the cuts of what was recomputed, and give up the pin."""
    objects, pin = pinned.objects, pin_of(pinned)
    histories = {view: _history(pinned, result, view) for result in results for view in result.pieces}
    keys = objects.write_all(histories, pin.born)
    reports = objects.write_all({result.source: _reports(pinned, result) for result in results}, pin.born)
    while True:
        current = read_snapshot(objects)
        require_pin(pinned, current.manifest)
        refiled = {each.source: _refiled(pinned, current, each) for each in results if each.refiled is not None}
        catalogs = objects.write_all(refiled, pin.born)
        spent = _spent(pinned, current, histories)
        with suppress(Conflict):
            return swap(objects, partial(_switch, pinned, current.manifest, keys, catalogs, reports, spent), pin.born)


def _history(pinned: Snapshot, result: Recomputed, view: str) -> History:
    source, pieces, whole = result.source, result.pieces[view], result.refiled is not None
    objects, pin, old = pinned.objects, pin_of(pinned), pinned.history(view)
    basis = pinned.manifest.views[view].basis
    entries = {
        period: Entry(cut=pin.cut, basis=basis, piece=key, tally=pieces[period].periods[period])
        for period, key in objects.write_all(pieces, pin.born).items()
    }
    periods = pinned.retained(source, {*entries, *pinned.tallies(view)}) if whole else set(entries)
    replaced = {period: entry for period, entry in old.entries.items() if period in periods}
    before = Coverage(entries=replaced, whole_cut=old.whole_cut, expired=old.expired)
    correction = objects.write(Correction(periods=tuple(sorted(periods)), before=before, speed=pin.speed), pin.born)
    if whole:
        return old.but(entries=_unrebuilt(pinned, result, view) | entries, whole_cut=pin.cut, correction=correction)
    return old.but(entries=old.entries | entries, correction=correction)


def _unrebuilt(pinned: Snapshot, result: Recomputed, view: str) -> dict[int, Entry]:
    """Periods whose raw records have expired keep their rows and their cuts through a rebuild, and count as stale."""
    old, source = pinned.history(view), result.source
    known = set(pinned.tallies(rejects_name(source))).union(*(result.refiled or {}).values())
    periods = [period for period in known - pinned.retained(source, known) if period >= old.expired]
    empty = pinned.objects.write(Piece(), pin_of(pinned).born) if periods else ""
    unbuilt = Entry(cut=old.whole_cut, basis="", piece=empty, tally=Tally())
    return {period: old.entries.get(period, unbuilt) for period in periods}


def _reports(pinned: Snapshot, result: Recomputed) -> Reports:
    old, new = pinned.reports(result.source), result.reports
    still = {period: why for period, why in old.held.items() if period not in new and result.refiled is None}
    return Reports(
        latest=old.latest | pinned.objects.write_all(new, pin_of(pinned).born),
        held=still | {period: report.failures for period, report in new.items() if report.held},
        overrides=(*old.overrides, *result.overrides),
    )


def _refiled(pinned: Snapshot, current: Snapshot, result: Recomputed) -> Catalog:
    clock, periods = pinned.definitions.clock(result.source), result.refiled or {}
    files = current.catalog(result.source).files
    return Catalog(files=tuple(f.but(clock=clock, periods=periods[f.name]) if f.name in periods else f for f in files))


def _spent(pinned: Snapshot, current: Snapshot, histories: Mapping[str, History]) -> set[str]:
    """The speed segments that will have no live rows. In the others, the new cuts alone retire the rows."""
    covered = {view: history for view, history in histories.items() if _same_state(pinned, current.manifest, view)}
    return {
        segment.index
        for segment in current.manifest.speed
        if segment.last <= pin_of(pinned).cut
        and not any(current.speed_pieces(view, [segment], covered.get(view)) for view in current.manifest.views)
    }


def _same_state(pinned: Snapshot, manifest: Manifest, view: str) -> bool:
    return view in manifest.views and manifest.views[view].id == pinned.manifest.views[view].id


def _switch(
    pinned: Snapshot,
    seen: Manifest,
    histories: Mapping[str, str],
    catalogs: Mapping[str, str],
    reports: Mapping[str, str],
    spent: set[str],
    manifest: Manifest,
) -> Manifest:
    require_pin(pinned, manifest)
    for source, catalog in catalogs.items():
        require(manifest.sources[source].catalog == seen.sources[source].catalog, "A seal got in first.")
        manifest = manifest.with_source(source, catalog=catalog)
    for source, key in reports.items():
        manifest = manifest.with_source(source, reports=key)
    # A view that was edited during the run has new state, which this run knows nothing about.
    published = {view: key for view, key in histories.items() if _same_state(pinned, manifest, view)}
    speed = tuple(segment for segment in manifest.speed if segment.index not in spent)
    return manifest.with_histories(published).but(speed=speed, pin=None)
