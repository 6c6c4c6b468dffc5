"""Making definitions live."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import pyarrow as pa

from twintide.core.errors import UsageError, counted
from twintide.core.plan import rejects_name
from twintide.core.protocol.limits import within_limit
from twintide.core.protocol.swap import Conflict, new_id, require, swap
from twintide.core.state.definitions import Definitions
from twintide.core.state.manifest import Manifest, SourceState, ViewState
from twintide.core.state.objects import Objects, dump_rows, new_key
from twintide.core.state.snapshot import Snapshot, read_snapshot


def apply(
    objects: Objects, definitions: Definitions, tables: Mapping[str, pa.Table], *, discard: bool = False
) -> Snapshot:
    """Only with `discard` may an edit cost a view periods that can't be recomputed."""
    objects.store.create()
    while True:
        with suppress(Conflict):
            snapshot = read_snapshot(objects)
            if not discard:
                _require_rebuildable(snapshot, definitions)
            return apply_over(snapshot, definitions, tables)


def _require_rebuildable(snapshot: Snapshot, definitions: Definitions) -> None:
    for name, old in snapshot.definitions.views.items():
        new = definitions.views.get(name)
        if new is None or new.fingerprint(definitions.zone) != snapshot.manifest.views[name].fingerprint:
            periods = snapshot.periods(name)
            if lost := periods - snapshot.retained(old.source, periods):
                raise UsageError(
                    f"This edit would cost the view {name} {counted(len(lost), 'period')} whose raw records have "
                    "expired. Keep the view and add the new one under another name, or run `twintide apply --yes`."
                )


def apply_over(snapshot: Snapshot, definitions: Definitions, tables: Mapping[str, pa.Table]) -> Snapshot:
    """Replace the snapshot's definitions, and no later ones."""
    objects, born = snapshot.objects, snapshot.born()
    keys = {table.digest: table.rows for table in snapshot.definitions.tables.values()}
    for name, table in definitions.tables.items():
        if table.digest not in keys:
            keys[table.digest] = new_key(born)
            objects.store.put({keys[table.digest]: dump_rows(tables[name])})
    stored = definitions.but(tables={name: t.but(rows=keys[t.digest]) for name, t in definitions.tables.items()})
    if stored.model_dump_json() == snapshot.definitions.model_dump_json():
        return snapshot
    switch = partial(_switch, snapshot.manifest.definitions, objects.write(stored, born), stored)
    return swap(objects, switch, born)


def _switch(old: str | None, new: str, definitions: Definitions, manifest: Manifest) -> Manifest:
    require(manifest.definitions == old, "The project was applied from somewhere else meanwhile.")
    # A source that is taken out keeps its position, archive and counts, so that nothing is lost or read twice.
    views = {rejects_name(source): manifest.views[rejects_name(source)] for source in manifest.sources}
    for source in definitions.sources:
        for plan in definitions.plans(source):
            fingerprint = "" if plan.name == rejects_name(source) else plan.fingerprint(definitions.zone)
            state = manifest.views.get(plan.name)
            if state is None or state.fingerprint != fingerprint:
                since = manifest.head if source in manifest.sources else 0
                state = ViewState(id=new_id(), fingerprint=fingerprint, basis="", since=since)
            views[plan.name] = state.but(basis=definitions.basis(plan))
    sources = dict.fromkeys(definitions.sources, SourceState()) | manifest.sources
    for source in definitions.sources:
        gaps = tuple(gap.under(definitions.clock(source)) for gap in sources[source].gaps)
        sources[source] = sources[source].but(gaps=gaps)
    switched = manifest.but(store=manifest.store or new_id(), definitions=new, sources=sources, views=views)
    return within_limit(switched) if len(views) > len(manifest.views) else switched
