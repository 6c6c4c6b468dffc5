"""Publishing a batch run: all its periods, in all its views, in one swap."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from twintide.core.protocol.pin import pin_of, require_pin
from twintide.core.protocol.swap import Conflict, require, swap
from twintide.core.state.manifest import Manifest
from twintide.core.state.parts import Catalog, Correction, Coverage, Entry, History, Piece
from twintide.core.state.snapshot import Snapshot, read_snapshot


@dataclass(frozen=True)
class Recomputed:
    """One source's part of a run."""

    source: str
    pieces: Mapping[str, Mapping[int, Piece]]
    """By view and period."""
    refiled: Mapping[str, tuple[int, ...]] | None = None
    """For a run that rebuilt everything, each archive file's periods under the new clock."""


def publish(pinned: Snapshot, results: Sequence[Recomputed]) -> Snapshot:
    """Advance the cuts of what was recomputed, and give up the pin."""
    objects, pin = pinned.objects, pin_of(pinned)
    histories = {
        view: _history(pinned, view, pieces, whole=result.refiled is not None)
        for result in results
        for view, pieces in result.pieces.items()
    }
    keys = objects.write_all(histories, pin.born)
    while True:
        current = read_snapshot(objects)
        require_pin(pinned, current.manifest)
        refiled = {each.source: _refiled(pinned, current, each) for each in results if each.refiled is not None}
        catalogs = objects.write_all(refiled, pin.born)
        spent = _spent(pinned, current, histories)
        with suppress(Conflict):
            return swap(objects, partial(_switch, pinned, current.manifest, keys, catalogs, spent), pin.born)


def _history(pinned: Snapshot, view: str, pieces: Mapping[int, Piece], *, whole: bool) -> History:
    objects, pin, old = pinned.objects, pin_of(pinned), pinned.history(view)
    basis = pinned.manifest.views[view].basis
    entries = {
        period: Entry(cut=pin.cut, basis=basis, piece=key, tally=pieces[period].periods[period])
        for period, key in objects.write_all(pieces, pin.born).items()
    }
    periods = {*entries, *pinned.tallies(view)} if whole else set(entries)
    before = Coverage(entries={p: entry for p, entry in old.entries.items() if p in periods}, whole_cut=old.whole_cut)
    correction = objects.write(Correction(periods=tuple(sorted(periods)), before=before, speed=pin.speed), pin.born)
    if whole:
        return History(entries=entries, whole_cut=pin.cut, correction=correction)
    return History(entries=old.entries | entries, whole_cut=old.whole_cut, correction=correction)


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
    spent: set[str],
    manifest: Manifest,
) -> Manifest:
    require_pin(pinned, manifest)
    for source, catalog in catalogs.items():
        require(manifest.sources[source].catalog == seen.sources[source].catalog, "A seal got in first.")
        manifest = manifest.with_source(source, catalog=catalog)
    # A view that was edited during the run has new state, which this run knows nothing about.
    published = {
        view: manifest.views[view].but(history=history)
        for view, history in histories.items()
        if _same_state(pinned, manifest, view)
    }
    speed = tuple(segment for segment in manifest.speed if segment.index not in spent)
    return manifest.but(views=manifest.views | published, speed=speed, pin=None)
