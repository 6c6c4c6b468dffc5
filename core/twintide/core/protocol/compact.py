"""Merging small archive files, so that their number follows the days and the volume, and not the commits."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

import pyarrow as pa

from twintide.core.archive import archive_name
from twintide.core.cluster import Batches, Cluster
from twintide.core.errors import TwintideError
from twintide.core.kernel.periods import period_start
from twintide.core.kernel.run import chunks
from twintide.core.protocol.catalog import replace_files, replicated
from twintide.core.protocol.pin import pin_of, swap_pinned
from twintide.core.state.catalog import ArchiveFile
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import Snapshot

FULL_RECORDS = 400_000
"""A batch run reads whole files, so larger ones would cost it more days than it needs."""
FAN_IN = 8
"""While a day's files still arrive, fewer than this aren't worth a rewrite."""
MOST_PASSED = 256
"""How many finished files a search passes before its start is moved up."""


def compaction(snapshot: Snapshot, cluster: Cluster, source: str) -> Callable[[], object] | None:
    """The next step, if one is due. Merged files arrived on one day, so retention can still delete them whole."""

    def day(millis: int) -> int:
        return period_start(millis // 1000, "day", snapshot.definitions.zone)

    today, passed, last = day(snapshot.objects.clock()), 0, 0
    files = snapshot.catalog(source).after(snapshot.manifest.sources[source].compacted)
    for (arrived, _), alike in groupby(files, lambda file: (day(file.arrival), file.clock)):
        for run in _filled(list(alike)):
            if len(run) >= (FAN_IN if arrived >= today and sum(file.records for file in run) < FULL_RECORDS else 2):
                return partial(compact, snapshot, cluster, source, run)
            if run and arrived < today:
                passed, last = passed + len(run), run[-1].last
    if passed > MOST_PASSED:
        return partial(swap_pinned, snapshot, lambda _: lambda manifest: manifest.with_source(source, compacted=last))
    return None


def _filled(files: Sequence[ArchiveFile]) -> Iterator[list[ArchiveFile]]:
    run: list[ArchiveFile] = []
    records = 0
    for file in files:
        if records >= FULL_RECORDS or file.records >= FULL_RECORDS:
            yield run
            run, records = [], 0
        run.append(file)
        records += file.records
    yield run


def compact(pinned: Snapshot, cluster: Cluster, source: str, files: Sequence[ArchiveFile]) -> None:
    name = archive_name(pinned.manifest, source, pin_of(pinned).born)
    records = cluster.rewrite([file.name for file in files], _whole, 1, name)
    if records != (expected := sum(file.records for file in files)):
        raise TwintideError(
            f"The archive files from {files[0].name} to {files[-1].name} have {records:,} records, "
            f"and should have {expected:,}. They were left as they are. Restore them from a backup."
        )
    merged = ArchiveFile(
        name=name,
        first=files[0].first,
        last=files[-1].last,
        records=records,
        clock=files[0].clock,
        periods=tuple(sorted({period for file in files for period in file.periods})),
        arrived=max(file.arrival for file in files),
    )
    replacements: dict[int, ArchiveFile | None] = dict.fromkeys(file.first for file in files)
    replace_files(pinned, source, replacements | {merged.first: replicated(pinned, cluster, source, merged)})


def _whole(_: Objects, batches: Batches) -> Iterator[pa.Table]:
    return chunks(batches)
