"""A batch run: pin a cut, seal up to it, recompute, publish."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from twintide.batch.recompute import recompute
from twintide.batch.scope import Request, choose
from twintide.core.cluster import Cluster
from twintide.core.plan import rejects_name
from twintide.core.protocol.pin import LEASE_MS, PinLost, release_pin, renew_pin, require_pin, take_pin
from twintide.core.protocol.publish import publish
from twintide.core.protocol.seal import seal
from twintide.core.protocol.swap import Conflict
from twintide.core.protocol.upkeep import every
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Tally
from twintide.core.state.snapshot import Snapshot, read_snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """By source."""

    published: dict[str, dict[int, Tally]]
    held: dict[str, frozenset[int]]


def run_batch(objects: Objects, cluster: Cluster, request: Request) -> Outcome:
    """Wait for any other run, and then make this one."""
    if (pinned := take_pin(objects)) is None:
        log.info("Waiting for another batch run to finish.")
    while pinned is None:
        time.sleep(1)
        pinned = take_pin(objects)
    try:
        with every(LEASE_MS / 4000, partial(_keep, pinned)):
            return run_pinned(pinned, cluster, request)
    finally:
        release_pin(pinned)


def _keep(pinned: Snapshot) -> None:
    """Publishing also ends a pin, so only the run itself can tell that one was lost."""
    with suppress(PinLost):
        renew_pin(pinned)


def run_pinned(pinned: Snapshot, cluster: Cluster, request: Request) -> Outcome:
    while (sealed := read_snapshot(pinned.objects)).manifest.sealed < pinned.manifest.head:
        require_pin(pinned, sealed.manifest)
        with suppress(Conflict):
            seal(pinned.objects, cluster)
    works = [choose(pinned, sealed, source, request) for source in pinned.definitions.sources]
    results = []
    for work in works:
        if work.periods is None:
            log.info("The times of %s are read differently now, so all its periods and views are rebuilt.", work.source)
        elif not work.periods:
            continue
        log.info("Recomputing %s from %s records.", work.source, f"{sum(file.records for file in work.files):,}")
        results.append(recompute(pinned, cluster, work))
    publish(pinned, results)
    published = {
        result.source: {
            period: piece.periods[period] for period, piece in result.pieces[rejects_name(result.source)].items()
        }
        for result in results
    }
    return Outcome(published, {work.source: work.held for work in works if work.held})
