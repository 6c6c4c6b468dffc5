"""Committing what has landed in a source's files."""

import logging
import socket
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import filterfalse, takewhile
from pathlib import Path

import pyarrow as pa

from twintide.core.archive import Spool, archive_name, committed
from twintide.core.cluster import Cluster
from twintide.core.errors import TwintideError, counted
from twintide.core.inputs.files import ProjectFiles, is_url
from twintide.core.inputs.landing import RENAME_SECONDS, Landing
from twintide.core.kernel.run import RUN_ROWS, chunks, gather
from twintide.core.protocol.commit import Writer
from twintide.core.protocol.limits import MOST_GAPS
from twintide.core.state.manifest import Gap, Manifest
from twintide.core.state.parts import Ledger
from twintide.streaming.tasks import source_task

log = logging.getLogger(__name__)
BYTES_A_SLOT = 256 << 20
_TURNS = 8


class FileFeed:
    def __init__(self, writer: Writer, cluster: Cluster, root: Path, source: str) -> None:
        snapshot = writer.snapshot
        spec = snapshot.definitions.sources[source]
        _require_visible(root, source, filterfalse(is_url, spec.files))
        self._writer, self._cluster, self._source = writer, cluster, source
        objects = snapshot.objects
        self._ledger = objects.part(Ledger, snapshot.manifest.sources[source].ledger)
        since = objects.clock() // 1000 - RENAME_SECONDS
        self.landing = Landing(
            ProjectFiles(root, cluster.hadoop_files()),
            spec,
            dict(self._ledger.find(objects, lambda digest: digest.spans["seen"][1] >= since)),
            lambda names: self._ledger.pick(objects, names),
            lambda: objects.clock() / 1000,
        )

    def commits(self, *, complete: bool) -> Iterator[int]:
        """Commit what is new, in bounded steps, and yield each one's number of records."""
        tables = self.landing.read(complete=complete)
        while records := self._commit(tables):
            yield records

    def _commit(self, tables: Iterator[pa.Table]) -> int:
        snapshot, source = self._writer.snapshot, self._source
        born, pieces = snapshot.born(), {}
        name = archive_name(snapshot.manifest, source, born)
        # Files change, so their bytes are archived first, and the commit reads that copy.
        if self._archive(tables, name, snapshot.manifest.head + 1):
            assert snapshot.manifest.definitions
            pieces = gather(
                self._cluster.scan([name], partial(source_task, snapshot.manifest.definitions, source, born))
            )

        known = {gap.detail: gap for gap in snapshot.manifest.sources[source].gaps if gap.kind == "stopped"}
        stopped = _briefly(sorted(set(self.landing.stopped.values())))
        if not self.landing.changes and stopped == known.keys():
            return 0
        for why in sorted(stopped - known.keys()):
            log.warning("%s", why)
            known[why] = Gap(kind="stopped", detail=why, noticed=snapshot.objects.clock())
        ledger = self._ledger.changed(snapshot.objects, born, self.landing.changes)
        key = snapshot.objects.write(ledger, born)

        def advance(manifest: Manifest) -> Manifest:
            others = (gap for gap in manifest.sources[source].gaps if gap.kind != "stopped")
            return manifest.with_source(source, ledger=key, gaps=(*others, *(known[why] for why in sorted(stopped))))

        records = self._writer.commit(pieces, born, {}, {source: name}, advance)
        self._ledger = ledger
        self.landing.changes.clear()
        return records

    def _archive(self, tables: Iterator[pa.Table], name: str, commit: int) -> bool:
        """A task reads whole parts, so each slot gets its own. They are filled in turns, two at a time."""
        # A table counts as read once it is taken, so none may be split between two commits.
        batches = (committed(table, commit).combine_chunks().to_batches()[0] for table in tables if len(table))
        with ExitStack() as stack:
            spools = [stack.enter_context(closing(Spool())) for _ in range(self._cluster.slots)]
            threads, encoded = stack.enter_context(ThreadPoolExecutor(2)), deque[Future[None]]()
            read = chunks(batches, RUN_ROWS // _TURNS, BYTES_A_SLOT // _TURNS)
            for spool, chunk in zip(spools * _TURNS, read, strict=False):
                if len(encoded) == min(2, len(spools)):
                    encoded.popleft().result()
                encoded.append(threads.submit(spool.add, chunk))
            for each in encoded:
                each.result()
            if parts := [part for spool in spools for part in spool.parts()]:
                self._cluster.add_file(parts, name)
        return bool(parts)


def _briefly(reasons: Sequence[str]) -> set[str]:
    """The manifest has no room for a folder full of bad files."""
    if len(reasons) <= MOST_GAPS:
        return set(reasons)
    return {*reasons[:MOST_GAPS], f"{counted(len(reasons) - MOST_GAPS, 'more file')} can't be read on."}


def _require_visible(root: Path, source: str, patterns: Iterable[str]) -> None:
    """On a cluster's node, a folder that isn't mounted looks just like one in which nothing has landed."""
    for pattern in map(Path, patterns):
        fixed = Path(*takewhile(lambda part: set("*?[").isdisjoint(part), pattern.parent.parts))
        folder = fixed if pattern.is_absolute() else root
        if not folder.is_dir():
            raise TwintideError(
                f"sources.{source}.files: the driver on {socket.gethostname()} has no folder {folder}. "
                "Make it; or, in cluster mode, land the files on HDFS, mount the folder on every node, "
                "or use --deploy-mode client."
            )
