"""Sealing: putting commits' raw records into the archive, after which Kafka may forget them."""

from collections.abc import Sequence
from itertools import groupby

from twintide.core.archive import archive_name
from twintide.core.cluster import Cluster
from twintide.core.protocol.catalog import cataloguing, replicated
from twintide.core.protocol.limits import few_gaps
from twintide.core.protocol.swap import require, swap
from twintide.core.state.catalog import ArchiveFile
from twintide.core.state.manifest import Gap, Manifest
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Input
from twintide.core.state.snapshot import Snapshot, read_snapshot

MOST_RECORDS = 20_000_000
MOST_INPUTS = 2000


def seal(objects: Objects, cluster: Cluster) -> bool:
    """Seal the oldest unsealed commits, if there are any."""
    snapshot = read_snapshot(objects)
    manifest, born = snapshot.manifest, snapshot.born()
    inputs = _next_inputs(snapshot)
    if not inputs:
        return False

    files: dict[str, list[ArchiveFile]] = {}
    gaps: dict[str, list[Gap]] = {}
    for (source, *_), alike in groupby(sorted(inputs, key=lambda read: read.source), _kind):
        group = list(alike)
        file = _archived(cluster, group, archive_name(manifest, source, born))
        files.setdefault(source, []).extend([replicated(snapshot, cluster, source, file)] if file.records else [])
        if (missing := sum(read.records for read in group) - file.records) and group[0].range:
            detail = (
                f"Kafka dropped {missing:,} records of the topic {group[0].range.topic} "
                f"(commits {file.first} to {file.last}) before they were archived."
            )
            gap = Gap(kind="unsealed", detail=detail, noticed=objects.clock(), periods=file.periods, clock=file.clock)
            gaps.setdefault(source, []).append(gap)
    # Only the catalog that stands after the copying matters, so a compaction meanwhile doesn't waste it.
    latest = read_snapshot(objects)
    catalogs = [cataloguing(latest, source, {f.first: f for f in added}, born) for source, added in files.items()]

    def record(current: Manifest) -> Manifest:
        require(current.sealed == manifest.sealed, "These commits were sealed meanwhile.")
        for switch in catalogs:
            current = switch(current)
        for source, found in gaps.items():
            current = current.with_source(source, gaps=few_gaps((*current.sources[source].gaps, *found)))
        return current.but(sealed=inputs[-1].commit)

    swap(objects, record, born)
    return True


def _next_inputs(snapshot: Snapshot) -> list[Input]:
    """Whole commits, on one side of a pinned cut: a batch run reads whole files."""
    manifest = snapshot.manifest
    last = manifest.pin.cut if manifest.pin and manifest.pin.cut > manifest.sealed else manifest.head
    chosen: list[Input] = []
    records = 0
    for read in snapshot.unsealed():
        full = records >= MOST_RECORDS or len(chosen) >= MOST_INPUTS
        if read.commit > last or (full and read.commit > chosen[-1].commit):
            break
        chosen.append(read)
        records += read.records
    return chosen


def _kind(read: Input) -> tuple[str, str, str | None]:
    return (
        read.source,
        read.clock,
        f"{read.range.topic} {read.range.topic_id}" if read.range and not read.file else read.file,
    )


def _archived(cluster: Cluster, group: Sequence[Input], new_name: str) -> ArchiveFile:
    first, last = group[0], group[-1]
    name, records = first.file or new_name, first.records
    if first.range and last.range and not first.file:
        records = cluster.copy_range(first.range.but(end=last.range.end), first.commit, name)
    periods = tuple(sorted({period for read in group for period in read.periods}))
    return ArchiveFile(
        name=name, first=first.commit, last=last.commit, records=records, clock=first.clock, periods=periods
    )
