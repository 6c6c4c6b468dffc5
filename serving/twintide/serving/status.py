"""Where a project stands: its position, each source's counts, and each view's periods."""

from typing import Any

import pyarrow as pa

from twintide.core.errors import TwintideError, UsageError, suggest
from twintide.core.inputs.topics import Topics
from twintide.core.plan import rejects_name, rejects_plan
from twintide.core.state.parts import Tally
from twintide.core.state.snapshot import Snapshot
from twintide.serving.reading import Reading, position


def status(snapshot: Snapshot, topics: Topics | None = None) -> dict[str, Any]:
    manifest, now = snapshot.manifest, snapshot.objects.clock()
    views = {}
    for name, plan in snapshot.definitions.views.items():
        tallies, building = snapshot.tallies(name), snapshot.building(plan)
        views[name] = {
            "periods": len({*tallies, *building}),
            "dirty": len(snapshot.dirty(plan)),
            "building": len(building),
            "failed": sum(tally.failed for tally in tallies.values()),
        }
    return {
        "position": position(snapshot).document(),
        "sealed": manifest.sealed,
        "segments": len(manifest.speed),
        "stream_running": bool(manifest.writer and manifest.writer.expires > now),
        "batch_running": bool(manifest.pin and manifest.pin.expires > now),
        "sources": {name: _source(snapshot, name, topics) for name in snapshot.definitions.sources},
        "views": views,
    }


def _source(snapshot: Snapshot, name: str, topics: Topics | None) -> dict[str, Any]:
    total = sum(snapshot.tallies(rejects_name(name)).values(), Tally())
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
        "problems": gaps,
    }


def reject_rows(reading: Reading, source: str, limit: int | None) -> pa.Table:
    """A source's rejects in order of arrival; under a limit, the latest."""
    sources = reading.snapshot.definitions.sources
    if source not in sources:
        raise UsageError(f"There is no source {source}. {suggest(source, sources)}")
    plan = rejects_plan(source)
    latest = f"FROM ({plan.finish(reading.merged(plan))})"
    if limit is not None:
        latest += f" ORDER BY ALL DESC LIMIT {limit:d}"
    return reading.db.sql(shown_rejects(latest)).to_arrow_table()


def shown_rejects(rejects: str) -> str:
    """A query that presents rejects. Bytes that aren't text are written as escapes."""
    place = "origin || CASE WHEN part >= 0 THEN '/' || part || '@' ELSE ':' END || position"
    return f"""SELECT {place} AS place, reason, coalesce(try(decode(value)), value::VARCHAR) AS record, stamp AS arrived
        FROM ({rejects}) ORDER BY stamp, origin, part, position"""
