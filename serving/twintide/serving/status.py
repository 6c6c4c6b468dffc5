"""Where a project stands: its position, each source's counts, and each view's periods."""

from functools import partial
from typing import Any

import pyarrow as pa

from twintide.core.errors import TwintideError, UsageError, suggest
from twintide.core.inputs.topics import Topics
from twintide.core.kernel.periods import moment, period_name
from twintide.core.kernel.rejects import TELLING_RECORDS, alarm
from twintide.core.plan import rejects_name, rejects_plan
from twintide.core.state.manifest import EVER
from twintide.core.state.objects import birth
from twintide.core.state.parts import Tally
from twintide.core.state.reports import Report
from twintide.core.state.snapshot import Snapshot
from twintide.serving.reading import Reading, position


def status(snapshot: Snapshot, topics: Topics | None = None, periods: int | None = 1) -> dict[str, Any]:
    """Checks are listed for the `periods` that were checked last, or for all, and for any that are held back."""
    manifest, now = snapshot.manifest, snapshot.objects.clock()
    views = {}
    for name, plan in snapshot.definitions.views.items():
        tallies, building = snapshot.tallies(name), snapshot.building(plan)
        views[name] = {
            "periods": len({*tallies, *building}),
            "dirty": len(snapshot.dirty(plan)),
            "building": len(building),
            "failed": sum(tally.failed for tally in tallies.values()),
            "expired_before": _mark(snapshot, snapshot.history(name).expired),
        }
    return {
        "position": position(snapshot).document(),
        "sealed": manifest.sealed,
        "segments": len(manifest.speed),
        "stream_running": bool(manifest.writer and manifest.writer.live(now)),
        "batch_running": bool(manifest.pin and manifest.pin.live(now)),
        "sources": {
            name: _source(snapshot, name, topics) | _checks(snapshot, name, periods)
            for name in snapshot.definitions.sources
        },
        "views": views,
    }


def _source(snapshot: Snapshot, name: str, topics: Topics | None) -> dict[str, Any]:
    tallies = snapshot.tallies(rejects_name(name))
    total = sum(tallies.values(), Tally())
    telling = [
        p for p, each in tallies.items() if each.read >= TELLING_RECORDS and p * 1000 <= snapshot.objects.clock()
    ]
    rejecting = alarm(name, total) or (alarm(name, tallies[max(telling)]) if telling else None)
    state, kafka = snapshot.manifest.sources[name], snapshot.definitions.sources[name].kafka
    offsets = state.topics[kafka.topic].offsets if kafka and kafka.topic in state.topics else {}
    lag, gaps = None, [gap.detail for gap in state.gaps]
    try:
        if kafka and topics and (extent := topics.extent(kafka.topic)):
            lag = sum(max(0, end - offsets.get(part, extent.earliest[part])) for part, end in extent.latest.items())
    except TwintideError as error:
        gaps.append(str(error))
    return {
        "read": total.read,
        "accepted": total.read - total.duplicate - total.rejected,
        "duplicate": total.duplicate,
        "rejected": total.rejected,
        "erased": 0,
        "lag": lag,
        "offsets": offsets,
        "problems": [*gaps, rejecting] if rejecting else gaps,
        "archive_files": snapshot.catalog(name).count,
        "expired_before": _mark(snapshot, state.expired),
    }


def _checks(snapshot: Snapshot, source: str, periods: int | None) -> dict[str, Any]:
    definitions, record, held = snapshot.definitions, snapshot.reports(source), snapshot.held(source)
    name = partial(period_name, unit=definitions.sources[source].period, zone=definitions.zone)
    # An event that is dated far ahead must not hide the newest real period.
    order = sorted(record.latest, key=lambda p: (p * 1000 <= birth(record.latest[p]), birth(record.latest[p]), p))
    shown = sorted({*held, *order[::-1][:periods]})
    reports = snapshot.objects.parts(Report, [record.latest[period] for period in shown])
    return {
        "held": list(map(name, held)),
        "checks": [
            {"period": name(period), "at": _time(snapshot, report.at), "cut": report.cut, **finding.model_dump()}
            for period, report in zip(shown, reports, strict=True)
            for finding in report.findings
        ],
        "overrides": [
            each.model_dump() | {"period": name(each.period), "at": _time(snapshot, each.at)}
            for each in record.overrides
        ],
    }


def _time(snapshot: Snapshot, millis: int) -> str:
    return moment(millis // 1000, snapshot.definitions.zone).isoformat()


def _mark(snapshot: Snapshot, seconds: int) -> str | None:
    return _time(snapshot, seconds * 1000) if seconds > EVER else None


def reject_rows(reading: Reading, source: str, limit: int | None) -> pa.Table:
    """A source's rejects in order of arrival; under a limit, the latest."""
    sources = reading.snapshot.definitions.sources
    if source not in sources:
        raise UsageError(f"There is no source {source}. {suggest(source, sources)}")
    plan = rejects_plan(source)
    latest = f"FROM ({reading.view(plan)})"
    if limit is not None:
        latest += f" ORDER BY ALL DESC LIMIT {limit:d}"
    return reading.db.sql(shown_rejects(latest)).to_arrow_table()


def shown_rejects(rejects: str) -> str:
    """A query that presents rejects. Bytes that aren't text are written as escapes."""
    place = "origin || CASE WHEN part >= 0 THEN '/' || part || '@' ELSE ':' END || position"
    return f"""SELECT {place} AS place, reason, coalesce(try(decode(value)), value::VARCHAR) AS record, stamp AS arrived
        FROM ({rejects}) ORDER BY stamp, origin, part, position"""
