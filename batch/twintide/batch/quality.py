"""The gate between recomputing and publishing: checking each period, and holding back those that fail."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

from twintide.batch.drift import drifts
from twintide.batch.scope import Request
from twintide.batch.suites import Suite, label, source_suite, view_suite
from twintide.core.cluster import Aside, Cluster, Shelf
from twintide.core.engine import run
from twintide.core.errors import counted
from twintide.core.kernel.run import load_kernel
from twintide.core.protocol.pin import pin_of
from twintide.core.protocol.publish import Recomputed
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Piece
from twintide.core.state.reports import Finding, Override, Report
from twintide.core.state.scan import read_rows
from twintide.core.state.snapshot import Snapshot

log = logging.getLogger(__name__)
Findings = Iterator[tuple[int, Finding]]
"""Each with its period."""


def gate(pinned: Snapshot, cluster: Cluster, shelf: Shelf, result: Recomputed, request: Request) -> Recomputed:
    """The part of a result that may be published, with every period's report."""
    findings: defaultdict[int, list[Finding]] = defaultdict(list)
    for period, finding in chain(_expected(pinned, cluster, shelf, result), _measured(pinned, cluster, result)):
        findings[period].append(finding)

    now, cut = pinned.objects.clock(), pin_of(pinned).cut
    # An override stands for as long as its period fails in just the same way.
    waived = {(each.period, each.failures) for each in pinned.record(result.source).overrides}
    reports, overrides = {}, []
    for period, found in findings.items():
        report = Report(at=now, cut=cut, findings=tuple(found))
        if report.failures and (period, report.failures) not in waived:
            if request.waiver:
                by, reason = request.waiver
                overrides.append(Override(period=period, failures=report.failures, by=by, at=now, reason=reason))
            else:
                report = report.but(held=True)
        reports[period] = report

    result = replace(result, reports=reports, overrides=tuple(overrides))
    held = {period for period, report in reports.items() if report.held}
    if not held:
        return result
    if result.refiled is not None:
        # Events have moved between periods, so publishing only some would count those events twice or never.
        return replace(result, pieces={}, refiled=None)
    passed = {view: {p: pieces[p] for p in pieces.keys() - held} for view, pieces in result.pieces.items()}
    return replace(result, pieces={view: pieces for view, pieces in passed.items() if pieces})


def _expected(pinned: Snapshot, cluster: Cluster, shelf: Shelf, result: Recomputed) -> Findings:
    definitions = pinned.definitions
    events = source_suite(definitions, result.source)
    yield from _validated(events, shelf, {period: label(period) for period in result.tallies})
    for view, pieces in result.pieces.items():
        if pieces and view in definitions.views and (suite := view_suite(definitions, view)).checks:
            task = partial(_finished, pin_of(pinned).definitions, suite)
            rows: list[int] = cluster.map(task, list(pieces.items()), shelf)
            log.debug("%s has %s to check.", view, counted(sum(rows), "row"))
            yield from _validated(suite, shelf, {period: label(period, view) for period in pieces})


def _validated(suite: Suite, shelf: Shelf, labels: Mapping[int, str]) -> Findings:
    if suite.checks and labels:
        from twintide.batch.expectations import validate

        log.info("Checking %s of %s.", counted(len(labels), "period"), suite.subject)
        yield from validate(suite, shelf, labels)


def _finished(definitions: str, suite: Suite, objects: Objects, item: tuple[int, Piece]) -> Aside[int]:
    """A view's rows from one period's events alone."""
    kernel, (period, piece) = load_kernel(objects, definitions), item
    plan = kernel.definitions.views[suite.subject]
    state = {f"__state{n}": read_rows(objects, [piece], n) for n in range(len(plan.relations))}
    tables = {name: rows for name, rows in state.items() if rows is not None}
    finished = plan.finish(plan.state([name if name in tables else None for name in state]))
    rows = run(kernel.db, f"SELECT {suite.select} FROM ({finished})", **tables)
    return Aside(rows.num_rows, {label(period, plan.name): rows})


def _measured(pinned: Snapshot, cluster: Cluster, result: Recomputed) -> Findings:
    definitions, source = pinned.definitions, result.source
    for period, tally in result.tallies.items():
        share, most = tally.rejected / (tally.read or 1), definitions.sources[source].max_reject_share
        yield period, _measure(source, "reject_share", share, most, f"{tally.rejected:,} of {tally.read:,} records")
    # Where events have moved between periods, a period has no earlier self to be compared with.
    if result.refiled is None:
        for (view, period), drift in sorted(drifts(pinned, cluster, result.pieces).items()):
            most = definitions.settings_of(view).max_drift
            detail = f"from the answer that it replaces{', by a sample' * drift.sampled}"
            yield period, _measure(view, "drift", drift.value, most, detail)


def _measure(subject: str, name: str, value: float, most: float | None, detail: str) -> Finding:
    return Finding(
        subject=subject,
        check=name if most is None else f"{name}(max={most:g})",
        outcome="noted" if most is None else "failed" if value > most else "passed",
        observed=f"{value:.4g}, {detail}",
        value=value,
    )
