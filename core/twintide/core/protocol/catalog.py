"""Changing archive files that are already in a source's catalog."""

from collections.abc import Iterator, Mapping

from twintide.core.cluster import Cluster
from twintide.core.protocol.pin import Change, pin_of, swap_pinned
from twintide.core.protocol.swap import require
from twintide.core.state.catalog import ArchiveFile
from twintide.core.state.manifest import Manifest
from twintide.core.state.snapshot import Snapshot

FILES_A_STEP = 10_000
Replacements = Mapping[int, ArchiveFile | None]
"""By the first commit of the file that is replaced."""


def cataloguing(seen: Snapshot, source: str, files: Replacements, born: int) -> Change:
    """Write a changed catalog, and return what puts it in the place of the one that was seen."""
    changes = seen.catalog(source).write(files, born)

    def switch(manifest: Manifest) -> Manifest:
        same = manifest.sources[source].catalog == seen.manifest.sources[source].catalog
        require(same, "The archive's catalog changed meanwhile.")
        return manifest.with_source(source, **changes)

    return switch


def replace_files(pinned: Snapshot, source: str, files: Replacements, also: Change = lambda manifest: manifest) -> None:
    """Under a pin, seals can only add files meanwhile."""

    def prepare(current: Snapshot) -> Change:
        switch = cataloguing(current, source, files, pin_of(pinned).born)
        # A retention that was lengthened meanwhile must not be overruled.
        return lambda now: also(switch(now)) if now.definitions == pinned.manifest.definitions else now

    swap_pinned(pinned, prepare)


def replicated(snapshot: Snapshot, cluster: Cluster, source: str, file: ArchiveFile) -> ArchiveFile:
    """Give a file as many copies as its source asks for."""
    spec = snapshot.definitions.sources.get(source)
    if spec is None or spec.replication is None or spec.replication == file.copies:
        return file
    cluster.replicate(file.name, spec.replication)
    return file.but(copies=spec.replication)


def lacking_copies(snapshot: Snapshot, source: str) -> Iterator[ArchiveFile]:
    copies = snapshot.definitions.sources[source].replication
    return snapshot.catalog(source).without_copies(copies) if copies else iter(())
