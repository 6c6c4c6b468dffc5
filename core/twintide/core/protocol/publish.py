"""Publishing a batch run: all its periods, in all its views, in one swap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from twintide.core.plan import rejects_name
from twintide.core.protocol.catalog import Replacements, cataloguing
from twintide.core.protocol.pin import Change, pin_of, swap_pinned
from twintide.core.state.history import History
from twintide.core.state.manifest import Manifest
from twintide.core.state.parts import Correction, Coverage, Entry, Piece, Tally
from twintide.core.state.reports import Held, Override, Report
from twintide.core.state.snapshot import Snapshot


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
    checks = {result.source: _checks(pinned, result) for result in results}

    def prepare(current: Snapshot) -> Change:
        catalogs = [
            cataloguing(current, result.source, _refiled(pinned, current, result), pin.born)
            for result in results
            if result.refiled is not None
        ]
        return partial(_switch, pinned, keys, catalogs, checks, _spent(pinned, current, histories))

    return swap_pinned(pinned, prepare)


def _history(pinned: Snapshot, result: Recomputed, view: str) -> History:
    source, pieces, whole = result.source, result.pieces[view], result.refiled is not None
    objects, pin, old = pinned.objects, pin_of(pinned), pinned.history(view)
    basis = pinned.manifest.views[view].basis
    entries = {
        period: Entry(cut=pin.cut, basis=basis, piece=key, tally=pieces[period].periods[period])
        for period, key in objects.write_all(pieces, pin.born).items()
    }
    periods = pinned.retained(source, {*entries, *pinned.periods(view)}) if whole else set(entries)
    before = Coverage(entries=old.pick(objects, periods), whole_cut=old.whole_cut, expired=old.expired)
    correction = objects.write(Correction(periods=tuple(sorted(periods)), before=before, speed=pin.speed), pin.born)
    if whole:
        old, entries = History(whole_cut=pin.cut, expired=old.expired), _unrebuilt(pinned, result, view) | entries
    return old.revised(objects, pin.born, entries).but(correction=correction)


def _unrebuilt(pinned: Snapshot, result: Recomputed, view: str) -> dict[int, Entry]:
    """Periods whose raw records have expired keep their rows and their cuts through a rebuild, and count as stale."""
    old, source = pinned.history(view), result.source
    known = pinned.periods(rejects_name(source)).union(*(result.refiled or {}).values())
    periods = [period for period in known - pinned.retained(source, known) if period >= old.expired]
    empty = pinned.objects.write(Piece(), pin_of(pinned).born) if periods else ""
    unbuilt = Entry(cut=old.whole_cut, basis="", piece=empty, tally=Tally())
    return dict.fromkeys(periods, unbuilt) | old.pick(pinned.objects, periods)


def _checks(pinned: Snapshot, result: Recomputed) -> dict[str, str | None]:
    """Store the record of checks, and return the changes to the source's state."""
    objects, born = pinned.objects, pin_of(pinned).born
    old, new = pinned.record(result.source), result.reports
    held = {period: why for period, why in pinned.held(result.source).items() if period not in new}
    held = (held if result.refiled is None else {}) | {p: report.failures for p, report in new.items() if report.held}
    reports = old.changed(objects, born, objects.write_all(new, born)).but(
        overrides=(*old.overrides, *result.overrides)
    )
    return {"reports": objects.write(reports, born), "held": objects.write(Held(failures=held), born) if held else None}


def _refiled(pinned: Snapshot, current: Snapshot, result: Recomputed) -> Replacements:
    clock, periods = pinned.definitions.clock(result.source), result.refiled or {}
    files = (file for file in current.catalog(result.source).files if file.name in periods)
    return {file.first: file.but(clock=clock, periods=periods[file.name]) for file in files}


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
    histories: Mapping[str, str],
    catalogs: Sequence[Change],
    checks: Mapping[str, Mapping[str, str | None]],
    spent: set[str],
    manifest: Manifest,
) -> Manifest:
    for switch in catalogs:
        manifest = switch(manifest)
    for source, changes in checks.items():
        manifest = manifest.with_source(source, **changes)
    # A view that was edited during the run has new state, which this run knows nothing about.
    published = {view: key for view, key in histories.items() if _same_state(pinned, manifest, view)}
    speed = tuple(segment for segment in manifest.speed if segment.index not in spent)
    return manifest.with_histories(published).but(speed=speed, pin=None)
