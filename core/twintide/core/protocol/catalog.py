"""Changing archive files that are already in a source's catalog."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from twintide.core.cluster import Cluster
from twintide.core.protocol.pin import pin_of, require_pin
from twintide.core.protocol.swap import Conflict, require, swap
from twintide.core.state.manifest import Manifest
from twintide.core.state.parts import ArchiveFile, Catalog
from twintide.core.state.snapshot import Snapshot, read_snapshot

Change = Callable[[Manifest], Manifest]


def replace_files(
    pinned: Snapshot, source: str, files: Mapping[str, ArchiveFile | None], also: Change = lambda manifest: manifest
) -> None:
    """Put each named file's replacement in its place. Under a pin, seals can only add files meanwhile."""
    objects, born = pinned.objects, pin_of(pinned).born

    def switch(seen: str | None, catalog: str, manifest: Manifest) -> Manifest:
        require_pin(pinned, manifest)
        require(manifest.sources[source].catalog == seen, "A seal got in first.")
        require(manifest.definitions == pinned.manifest.definitions, "The project was applied meanwhile.")
        return also(manifest.with_source(source, catalog=catalog))

    while True:
        current = read_snapshot(objects)
        require_pin(pinned, current.manifest)
        # A retention that was lengthened meanwhile must not be overruled.
        if current.manifest.definitions != pinned.manifest.definitions:
            return
        kept = tuple(filter(None, (files.get(file.name, file) for file in current.catalog(source).files)))
        with suppress(Conflict):
            change = partial(switch, current.manifest.sources[source].catalog, objects.write(Catalog(files=kept), born))
            swap(objects, change, born)
            return


def replicated(snapshot: Snapshot, cluster: Cluster, source: str, file: ArchiveFile) -> ArchiveFile:
    """Give a file as many copies as its source asks for."""
    if not lacks_copies(snapshot, source, file):
        return file
    copies = snapshot.definitions.sources[source].replication
    assert copies
    cluster.replicate(file.name, copies)
    return file.but(copies=copies)


def lacks_copies(snapshot: Snapshot, source: str, file: ArchiveFile) -> bool:
    spec = snapshot.definitions.sources.get(source)
    return spec is not None and spec.replication not in (None, file.copies)
