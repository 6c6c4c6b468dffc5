"""Garbage collection, in two passes a grace period apart, so that a reader's snapshot outlives its query."""

from collections.abc import Iterable, Iterator

from twintide.core.archive import own_files
from twintide.core.cluster import Cluster
from twintide.core.protocol.swap import require, swap
from twintide.core.state.definitions import Definitions
from twintide.core.state.manifest import Garbage, Manifest, Segment
from twintide.core.state.objects import KEY_LENGTH, Objects, birth
from twintide.core.state.parts import Correction, Coverage, History, Keys, Piece
from twintide.core.state.snapshot import Snapshot, read_snapshot

GRACE_MS = 10 * 60_000


def collect(objects: Objects, cluster: Cluster) -> bool:
    """If a pass is due, delete what the last one found, and find what nothing names now."""
    earlier = read_snapshot(objects).manifest.garbage
    if earlier:
        if objects.clock() - earlier.found < GRACE_MS:
            return False
        condemned = objects.part(Keys, earlier.keys)
        objects.store.delete(condemned.objects)
        for name in condemned.files:
            cluster.delete_file(name)

    # From this swap on, an object below the floor that the manifest doesn't name can never be named.
    snapshot = swap(objects, lambda manifest: _raise_floor(manifest, objects.clock()))
    floor, born = snapshot.manifest.floor, snapshot.born()
    named = set(named_keys(snapshot))

    def unnamed(keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(key for key in keys if key not in named and birth(key[-KEY_LENGTH:]) < floor)

    found = Keys(
        objects=unnamed(objects.store.scan_keys()), files=unnamed(own_files(snapshot.manifest, cluster.list_files()))
    )
    garbage = Garbage(keys=objects.write(found, born), found=objects.clock())

    def record(manifest: Manifest) -> Manifest:
        require(manifest.garbage == earlier, "Garbage was collected meanwhile.")
        return manifest.but(garbage=garbage)

    swap(objects, record, born)
    return True


def _raise_floor(manifest: Manifest, now: int) -> Manifest:
    pin = manifest.pin if manifest.pin and manifest.pin.expires > now else None
    floor = min(now - GRACE_MS, pin.born) if pin else now - GRACE_MS
    return manifest.but(pin=pin, floor=max(manifest.floor, floor))


def named_keys(snapshot: Snapshot) -> Iterator[str | None]:
    """Every object and archive file that a manifest leads to."""
    manifest, objects, pin = snapshot.manifest, snapshot.objects, snapshot.manifest.pin
    yield manifest.garbage.keys if manifest.garbage else None
    for key in pin.histories if pin else ():
        yield from (key, *_in_coverage(snapshot, objects.part(History, key)))
    for part in (manifest.definitions, pin.definitions if pin else None):
        yield from (part, *(table.rows for table in objects.part(Definitions, part).tables.values()))
    yield from _in_segments(snapshot, [*manifest.speed, *(pin.speed if pin else ())])
    yield from (read.file for read in snapshot.unsealed())
    for name, source in manifest.sources.items():
        yield from (source.ledger, source.catalog, *(file.name for file in snapshot.catalog(name).files))
        yield from (source.reports, *snapshot.reports(name).latest.values())
    for name, view in manifest.views.items():
        history = snapshot.history(name)
        yield from (view.history, history.correction, *_in_coverage(snapshot, history))
        if history.correction:
            correction = objects.parts(Correction, [history.correction])[0]
            yield from _in_coverage(snapshot, correction.before)
            yield from _in_segments(snapshot, correction.speed, view.id)


def _in_segments(snapshot: Snapshot, segments: Iterable[Segment], only: str | None = None) -> Iterator[str]:
    segments = list(segments)
    yield from (segment.index for segment in segments)
    for index in snapshot.indexes(segments):
        yield from _in_pieces(piece for state, piece in index.pieces.items() if only in (None, state))


def _in_coverage(snapshot: Snapshot, coverage: Coverage) -> Iterator[str]:
    yield from (entry.piece for entry in coverage.entries.values())
    yield from _in_pieces(snapshot.batch_pieces(coverage, coverage.entries))


def _in_pieces(pieces: Iterable[Piece]) -> Iterator[str]:
    return (tile.key for piece in pieces for tile in piece.tiles)
