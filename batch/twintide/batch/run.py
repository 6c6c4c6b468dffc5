"""A batch run: pin a cut, seal up to it, recompute, check, publish."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from twintide.batch.quality import gate
from twintide.batch.recompute import recompute
from twintide.batch.scope import Request, Work, choose
from twintide.core.cluster import Cluster
from twintide.core.kernel.periods import moment, period_name
from twintide.core.protocol.pin import holding, require_pin, take_pin
from twintide.core.protocol.publish import Recomputed, publish
from twintide.core.protocol.seal import seal
from twintide.core.protocol.swap import Conflict
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Tally
from twintide.core.state.snapshot import Snapshot, read_snapshot

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    published: dict[str, dict[int, Tally]]
    """By source and period."""
    problems: list[str]
    """Why other periods keep their old answer."""


def run_batch(objects: Objects, cluster: Cluster, request: Request) -> Outcome:
    """Wait for any other run, and then make this one."""
    if (pinned := take_pin(objects)) is None:
        log.info("Waiting for another batch run to finish.")
    while pinned is None:
        time.sleep(1)
        pinned = take_pin(objects)
    with holding(pinned):
        return run_pinned(pinned, cluster, request)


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
        with cluster.shelf() as shelf:
            results.append(gate(pinned, cluster, shelf, recompute(pinned, cluster, work, shelf), request))
        if work.periods is None and results[-1].refiled is None:
            log.warning("A rebuild is published whole, so a failed check holds back all of %s.", work.source)
    publish(pinned, results)
    problems = [*(line for work in works for line in _skipped(pinned, work)), *_held(pinned, results)]
    return Outcome({result.source: result.tallies for result in results}, problems)


def _skipped(pinned: Snapshot, work: Work) -> Iterator[str]:
    def days(periods: Iterable[int]) -> str:
        dates = sorted({str(moment(period, pinned.definitions.zone).date()) for period in periods})
        return ", ".join(dates) if len(dates) < 10 else f"{len(dates)} days from {dates[0]} to {dates[-1]}"

    if work.incomplete:
        yield (
            f"{work.source} keeps the stream's answer for {days(work.incomplete)}: Kafka dropped records before they "
            f"were archived. To recompute without them, run `twintide accept-gap {work.source} --recompute`."
        )
    if work.expired:
        yield f"{work.source} keeps its answer for {days(work.expired)}: the raw records have expired."


def _held(pinned: Snapshot, results: Iterable[Recomputed]) -> list[str]:
    definitions = pinned.definitions
    lines = [
        f"{period_name(period, definitions.sources[result.source].period, definitions.zone)} of {result.source} "
        f"is held back: {report.failures}."
        for result in results
        for period, report in sorted(result.reports.items())
        if report.held
    ]
    return [*lines, "Correct the cause and run this again, or add --publish-anyway REASON."] if lines else []
