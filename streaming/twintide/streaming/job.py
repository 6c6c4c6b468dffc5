"""The stream: the writer, its feeds, and the upkeep beside them."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from threading import Event, Lock

from twintide.core.errors import Outage, TwintideError, counted
from twintide.core.kernel.rejects import TELLING_RECORDS, alarm
from twintide.core.kernel.run import RUN_ROWS
from twintide.core.protocol.background import every
from twintide.core.protocol.chores import catch_up
from twintide.core.protocol.collect import collect
from twintide.core.protocol.commit import LEASE_MS, Displaced, Writer
from twintide.core.protocol.fold import fold
from twintide.core.protocol.patience import Patience
from twintide.core.protocol.retain import retain
from twintide.core.protocol.seal import seal
from twintide.core.protocol.swap import Conflict
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import read_snapshot
from twintide.spark.cluster import SparkCluster
from twintide.spark.session import explained
from twintide.streaming.files import FileFeed
from twintide.streaming.kafka import KafkaFeed

log = logging.getLogger(__name__)
COMMITTING = "committing"
"""Marks the log records which show that a stream has started well."""
POLL_SECONDS = 0.5
FOLD_SECONDS = 3
SEAL_SECONDS = 60
RETAIN_SECONDS = 600
REPORT_SECONDS = 5


class Stream:
    def __init__(self, objects: Objects, cluster: SparkCluster, root: Path, stop: Event, *, once: bool) -> None:
        """Once `stop` is set, the stream finishes its commit and returns. With `once`, it takes only what is there."""
        self._objects, self._cluster, self._root, self._stop, self._once = objects, cluster, root, stop, once
        self._turn = Lock()
        self._patience = Patience(stop)
        self._reported_at = 0.0
        self._records = 0
        self._alarmed: set[str] = set()
        self._large_at: float | None = None

    def run(self, *, displace: bool = True) -> int:
        """Returns how many records were committed."""
        objects, cluster = self._objects, self._cluster
        writer = self._patience.call(lambda: Writer.claim(objects, displace=displace))
        with ExitStack() as stack:
            stack.callback(_unless_cut_off, writer.release)
            stack.enter_context(every(LEASE_MS / 3000, lambda: _unless_cut_off(writer.renew)))
            stack.enter_context(every(FOLD_SECONDS, lambda: fold(objects, cluster, busy=self._is_behind())))
            stack.enter_context(every(SEAL_SECONDS, lambda: (seal(objects, cluster), collect(objects, cluster))))
            stack.enter_context(every(RETAIN_SECONDS, self._retain))
            self._keep_following(writer)
        self._watch_rejects(writer, 1)
        # Whoever stops a stream is waiting, and a batch run has its own work to do first.
        Patience(self._stop).call(lambda: catch_up(objects, cluster, briefly=self._stop.is_set() or not displace))
        return self._records

    def _keep_following(self, writer: Writer) -> None:
        """After a failure, nobody knows whether the last commit landed, so each try starts from the manifest."""
        while True:
            try:
                with explained():
                    return self._follow(writer)
            except Displaced:
                # Whether by another stream, or by a batch run during an outage, `reclaim` can tell.
                pass
            except Conflict as conflict:
                log.info("%s Going on from commit %d.", conflict, writer.snapshot.manifest.head)
            except TwintideError as error:
                self._patience.pause(error)
            self._reclaim(writer)

    def _reclaim(self, writer: Writer) -> None:
        while True:
            try:
                return writer.reclaim()
            except TwintideError as error:
                self._patience.pause(error)

    def _is_behind(self) -> bool:
        """Whether the last commit was a large one, and another is under way or may still follow."""
        at = self._large_at
        return at is not None and (self._turn.locked() or time.monotonic() - at < FOLD_SECONDS)

    def _retain(self) -> None:
        while not self._stop.is_set() and retain(self._objects, self._cluster):
            pass

    def _follow(self, writer: Writer) -> None:
        """Commit under one set of definitions."""
        sources, topics = writer.snapshot.definitions.sources, self._cluster.topics
        files = [FileFeed(writer, self._cluster, self._root, name) for name, each in sources.items() if each.files]
        for name in (name for name, source in sources.items() if not source.files and not topics):
            log.warning("The source %s has only a topic, and this profile has no Kafka. Try --profile stack.", name)
        self._read_files(writer, files)
        with ExitStack() as stack:
            feed = None
            if topics and any(source.kafka for source in sources.values()) and not self._stop.is_set():
                feed = KafkaFeed(writer, self._cluster, topics, self._turn, partial(self._report, writer))
                feed.start(once=self._once)
                stack.callback(feed.close)
            if not self._once:
                log.info("The stream is running. Stop it with Ctrl-C.", extra={COMMITTING: True})
                # The settings are right, and a restart would only meet the same outage.
                self._patience.seconds = math.inf
            while not self._stop.is_set() and self._wait(feed):
                if not self._once:
                    self._read_files(writer, files)
                    with self._turn:
                        writer.verify(read_snapshot(self._objects).manifest)
                        if feed:
                            feed.verify()

    def _wait(self, feed: KafkaFeed | None) -> bool:
        """Pause, and say whether to go on."""
        if feed:
            return feed.running(POLL_SECONDS)
        return not self._once and not self._stop.wait(POLL_SECONDS)

    def _read_files(self, writer: Writer, feeds: list[FileFeed]) -> None:
        for feed in feeds:
            commits = feed.commits(complete=self._once)
            while not self._stop.is_set():
                with self._turn:
                    if (records := next(commits, None)) is None:
                        break
                    self._report(writer, records)

    def _watch_rejects(self, writer: Writer, least: int) -> None:
        """Warn once for each spell in which a source rejects nearly everything."""
        for source in [name for name, tally in writer.intake.items() if tally.read >= least]:
            if not (message := alarm(source, writer.intake.pop(source))):
                self._alarmed.discard(source)
            elif source not in self._alarmed:
                self._alarmed.add(source)
                log.warning("%s", message)

    def _report(self, writer: Writer, records: int) -> None:
        self._watch_rejects(writer, TELLING_RECORDS)
        self._records += records
        self._large_at = time.monotonic() if 2 * records >= RUN_ROWS * self._cluster.slots else None
        self._patience.restore()
        if records and time.monotonic() - self._reported_at >= REPORT_SECONDS:
            self._reported_at = time.monotonic()
            log.info("Committed %s so far.", counted(self._records, "record"), extra={COMMITTING: True})


def _unless_cut_off(tend_lease: Callable[[], object]) -> None:
    """A lease lapses by itself, and the stream's own thread reports why."""
    with suppress(Displaced, Outage):
        tend_lease()


def require_no_stopped_files(objects: Objects) -> None:
    snapshot = read_snapshot(objects)
    states = (snapshot.manifest.sources[name] for name, source in snapshot.definitions.sources.items() if source.files)
    if stopped := [gap.detail for state in states for gap in state.gaps if gap.kind == "stopped"]:
        more = f" `twintide status` names {len(stopped) - 1} more." * (len(stopped) > 1)
        raise TwintideError(f"Everything else was read, but {stopped[0]}{more}")
