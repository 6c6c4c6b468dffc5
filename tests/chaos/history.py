"""Every value that the manifest has had. HBase keeps them, because the run makes its table with many versions.

The manifest is believed only in what it claims: that a commit ends at these offsets, and that a run published up to
this commit. What follows from a claim is worked out from Kafka, so a false one gives a wrong answer. A batch run takes
all dirty periods, so the oracle needs no period's own cut: it demands that the run's cut holds in all of them.
"""

from typing import NamedTuple

from twintide.core.state.manifest import Manifest
from twintide.core.state.objects import load_model
from twintide.core.store.hbase import FAMILIES, table_name

_ROW, _CELL = b"~manifest", b"m:manifest"


class State(NamedTuple):
    at: float
    version: int
    commit: int
    offsets: dict[int, int]
    cut: int
    did: frozenset[str]
    """The chores that this swap finished."""


def make_table(connection, project):
    connection.create_table(table_name(project), FAMILIES | {"m": FAMILIES["m"] | {"max_versions": 10**6}})


def read_manifests(connection, project):
    """(time, manifest), oldest first."""
    table, cells = connection.table(table_name(project)), []
    while page := table.cells(_ROW, _CELL, 200, cells[-1][1] if cells else None, include_timestamp=True):
        cells += page
    return [(millis / 1000, load_model(Manifest, stored)) for stored, millis in reversed(cells)]


def collected(connection, project, manifests):
    """How many of the speed segments that were ever named are gone from the store."""
    named = {segment.index.encode() for _, manifest in manifests for segment in manifest.speed}
    return len(named - {row for row, _ in connection.table(table_name(project)).scan(columns=[b"k"])})


def offsets_of(manifest):
    positions = (position for source in manifest.sources.values() for position in source.topics.values())
    return {part: offset for position in positions for part, offset in position.offsets.items() if offset}


def states(manifests):
    before, cut = Manifest(), 0
    for at, manifest in manifests:
        histories = [[view.history for view in each.views.values()] for each in (before, manifest)]
        chores = {
            "publications": before.pin and not manifest.pin and histories[0] != histories[1],
            "folds": manifest.head == before.head and not set(manifest.speed) <= set(before.speed),
            "seals": manifest.sealed > before.sealed,
            "collections": before.garbage and manifest.garbage != before.garbage,
        }
        cut = before.pin.cut if chores["publications"] else cut
        did = frozenset(name for name, done in chores.items() if done)
        yield State(at, manifest.version, manifest.head, offsets_of(manifest), cut, did)
        before = manifest
