"""Retention, compaction, replication and bases. They change what a batch run reads or writes, so they take its pin."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from twintide.core.cluster import Cluster
from twintide.core.protocol.bases import due_stretches, merge_bases
from twintide.core.protocol.catalog import FILES_A_STEP, lacking_copies, replace_files, replicated
from twintide.core.protocol.compact import compaction
from twintide.core.protocol.expire import expire_records, expire_views, expiring_files, expiring_views
from twintide.core.protocol.pin import holding, take_pin
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import Snapshot, read_snapshot


def retain(objects: Objects, cluster: Cluster) -> bool:
    """Take one step, if one is due and no batch run is under way."""
    if not next_step(read_snapshot(objects), cluster) or not (pinned := take_pin(objects)):
        return False
    with holding(pinned):
        if step := next_step(pinned, cluster):
            step()
    return True


def next_step(snapshot: Snapshot, cluster: Cluster) -> Callable[[], object] | None:
    """What is due. It can be run only if the snapshot is pinned."""
    if expiring_views(snapshot):
        return partial(expire_views, snapshot)
    for source in snapshot.definitions.sources:
        if expiring_files(snapshot, source)[1]:
            return partial(expire_records, snapshot, cluster, source)
        if step := compaction(snapshot, cluster, source):
            return step
        if any(lacking_copies(snapshot, source)):
            return partial(_replicate, snapshot, cluster, source)
    for plan in snapshot.definitions.views.values():
        if stretches := due_stretches(snapshot, plan):
            return partial(merge_bases, snapshot, cluster, plan, stretches)
    return None


def _replicate(pinned: Snapshot, cluster: Cluster, source: str) -> None:
    files = islice(lacking_copies(pinned, source), FILES_A_STEP)
    replace_files(pinned, source, {file.first: replicated(pinned, cluster, source, file) for file in files})
