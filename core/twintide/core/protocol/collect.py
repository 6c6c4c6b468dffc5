"""Garbage collection, in two passes a grace period apart, so that a reader's snapshot outlives its query."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from twintide.core.archive import own_files
from twintide.core.cluster import Cluster
from twintide.core.protocol.swap import require, swap
from twintide.core.state.definitions import Definitions
from twintide.core.state.history import Base, Bases, History
from twintide.core.state.manifest import MOST_SKEW_MS, Garbage, Manifest, Segment
from twintide.core.state.objects import KEY_LENGTH, Objects, birth
from twintide.core.state.parts import Correction, Coverage, Keys, Ledger, Piece
from twintide.core.state.snapshot import Snapshot, read_snapshot

GRACE_MS = 10 * 60_000
MS_A_KEY = 4
"""A pass takes time for each live key. Waiting in proportion keeps its share of the time the same at any age."""
KEYS_A_PART = 20_000
_PIECES_A_GET = 32


def collect(objects: Objects, cluster: Cluster) -> bool:
    """If a pass is due, delete what the last one found, and find what nothing names now."""
    earlier = read_snapshot(objects).manifest.garbage
    if earlier:
        if -MOST_SKEW_MS < objects.clock() - earlier.found < max(GRACE_MS, MS_A_KEY * earlier.live):
            return False
        for key in objects.part(Keys, earlier.keys).more:
            condemned = objects.part(Keys, key)
            objects.store.delete(condemned.objects)
            for name in condemned.files:
                cluster.delete_file(name)

    # From this swap on, an object below the floor that the manifest doesn't name can never be named.
    snapshot = swap(objects, lambda manifest: _raise_floor(manifest, objects.clock()))
    floor, born = snapshot.manifest.floor, snapshot.born()
    # Eight bytes stand for a key. Two that collide can only keep some garbage.
    named = np.unique(np.fromiter(map(hash, named_keys(snapshot)), np.int64))

    def unnamed(keys: Iterable[str]) -> Iterator[tuple[str, ...]]:
        for some in _shares((key for key in keys if birth(key[-KEY_LENGTH:]) < floor), KEYS_A_PART):
            hashes = np.fromiter(map(hash, some), np.int64)
            if len(gone := np.flatnonzero(named.take(named.searchsorted(hashes), mode="clip") != hashes)):
                yield tuple(some[n] for n in gone)

    files = own_files(snapshot.manifest, cluster.list_files())
    lists = [objects.write(Keys(objects=keys), born) for keys in unnamed(objects.store.scan_keys())]
    lists += [objects.write(Keys(files=names), born) for names in unnamed(files)]
    garbage = Garbage(keys=objects.write(Keys(more=tuple(lists)), born), found=objects.clock(), live=len(named))

    def record(manifest: Manifest) -> Manifest:
        require(manifest.garbage == earlier, "Garbage was collected meanwhile.")
        return manifest.but(garbage=garbage)

    swap(objects, record, born)
    return True


def _raise_floor(manifest: Manifest, now: int) -> Manifest:
    """Where a clock far ahead has set the floor, births follow the floor, and each pass moves it by one."""
    pin = manifest.pin if manifest.pin and manifest.pin.live(now) else None
    floor = max(now - GRACE_MS, manifest.floor + 1)
    return manifest.but(pin=pin, floor=min(floor, pin.born) if pin else floor)


def named_keys(snapshot: Snapshot) -> Iterator[str | None]:
    """Every object and archive file that a manifest leads to."""
    manifest, objects, pin = snapshot.manifest, snapshot.objects, snapshot.manifest.pin
    if manifest.garbage:
        yield from (manifest.garbage.keys, *objects.part(Keys, manifest.garbage.keys).more)
    for part in (manifest.definitions, pin.definitions if pin else None):
        yield from (part, *(table.rows for table in objects.part(Definitions, part).tables.values()))
    yield from _in_segments(snapshot, {*manifest.speed, *(pin.speed if pin else ())})
    for backlog in snapshot.backlog():
        yield from (link.page for link in backlog.links if snapshot.is_unsealed(link))
    yield from (read.file for read in snapshot.unsealed())
    for name, source in manifest.sources.items():
        yield from (source.ledger, source.catalog, source.reports, source.held)
        for record in snapshot.record(name).walk(objects):
            yield from (*(link.page for link in record.links), *record.entries.values())
        yield from (link.page for page in objects.part(Ledger, source.ledger).walk(objects) for link in page.links)
        for page in snapshot.catalog(name).root.walk(objects):
            yield from (*(link.page for link in page.links), *(file.name for file in page.entries.values()))
    for key in {*(view.history for view in manifest.views.values()), *(pin.histories if pin else ())}:
        history = objects.part(History, key)
        yield key
        yield from _in_coverage(objects, history)
        yield from _in_bases(objects, history.bases)
    for name, view in manifest.views.items():
        if key := snapshot.history(name).correction:
            (correction,) = objects.parts(Correction, [key])
            yield key
            yield from _in_coverage(objects, correction.before)
            yield from _in_segments(snapshot, correction.speed, view.id)


def _in_segments(snapshot: Snapshot, segments: Iterable[Segment], only: str | None = None) -> Iterator[str]:
    segments = list(segments)
    yield from (segment.index for segment in segments)
    for index in snapshot.indexes(segments):
        yield from (tile.key for state, piece in index.pieces.items() if only in (None, state) for tile in piece.tiles)
        yield from _in_pieces(snapshot.objects, (key for state, key in index.apart.items() if only in (None, state)))


def _in_coverage(objects: Objects, coverage: Coverage) -> Iterator[str]:
    for page in coverage.walk(objects):
        yield from (link.page for link in page.links)
        yield from _in_pieces(objects, (entry.piece for entry in page.entries.values()))


def _in_bases(objects: Objects, bases: tuple[Base, ...]) -> Iterator[str]:
    yield from _in_pieces(objects, (base.piece for base in bases))
    lists = [base.below for base in bases if base.below]
    yield from lists
    for below in objects.parts(Bases, lists):
        yield from _in_bases(objects, below.bases)


def _in_pieces(objects: Objects, keys: Iterable[str]) -> Iterator[str]:
    for some in _shares(keys, _PIECES_A_GET):
        yield from some
        yield from (tile.key for piece in objects.parts(Piece, some) for tile in piece.tiles)


def _shares(keys: Iterable[str], size: int) -> Iterator[list[str]]:
    rest = iter(keys)
    return iter(lambda: list(islice(rest, size)), [])
