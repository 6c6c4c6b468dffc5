"""Merging many sorted runs of a view's state rows into one, in tasks of bounded size."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from heapq import heapreplace
from itertools import chain, pairwise
from math import ceil
from threading import get_ident
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.cluster import Cluster
from twintide.core.engine import PERIOD, Connection, connect, run
from twintide.core.plan import STATE, Plan, Relation
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Piece, Tile
from twintide.core.state.scan import comparable, concatenated, empty_states, live_tiles, read_rows
from twintide.core.state.tiles import TileWriter

TASK_ROWS = 1_000_000
"""What one merge may hold. A row that takes more than `_ROW_BYTES` in its tile counts as several."""
_ROW_BYTES = 24
_MOST_ROUNDS = 4
_FULL_A_TASK = 8


@dataclass(frozen=True)
class _Slice:
    """The rows whose `column` is at least `low` and below `high`. The first slice also has the NULLs."""

    column: str
    low: Any
    high: Any

    def overlaps(self, tile: Tile) -> bool:
        least, greatest, nulls = tile.bounds[self.column]
        if least is None or (nulls and self.low is None):
            return self.low is None
        return (self.low is None or greatest >= self.low) and (self.high is None or least < self.high)

    def holds(self, tile: Tile) -> bool:
        least, greatest, nulls = tile.bounds[self.column]
        if self.low is not None and (nulls or least < self.low):
            return False
        return least is None or self.high is None or greatest < self.high

    def of(self, rows: pa.Table) -> pa.Table:
        values = comparable(rows[self.column])
        assert values is not None
        tests = [(pc.greater_equal, self.low), (pc.less, self.high)]
        masks = [test(values, pa.scalar(bound, values.type)) for test, bound in tests if bound is not None]
        return rows.filter((pc.and_(*masks) if len(masks) > 1 else masks[0]).fill_null(self.low is None))


@dataclass(frozen=True)
class Merge:
    """One relation of some pieces, or a slice of it. No other has rows with the same keys."""

    owner: Hashable
    number: int
    relation: Relation
    pieces: tuple[Piece, ...]
    slices: tuple[_Slice, ...] = ()

    @property
    def tiles(self) -> list[Tile]:
        return [tile for piece in self.pieces for tile in piece.tiles]

    @property
    def period_slice(self) -> _Slice | None:
        return next((each for each in self.slices if each.column == PERIOD), None)

    @cached_property
    def rows(self) -> int:
        """A tile that reaches beyond the slice counts half."""
        return sum(_rows(tile) // (1 if self._holds(tile) else 2) for tile in self.tiles)

    @property
    def load(self) -> int:
        """Merging takes time by the bytes rather than by the rows."""
        return sum(tile.size for tile in self.tiles)

    def of(self, tiles: Iterable[Tile]) -> Merge:
        keys = {tile.key for tile in tiles}
        pieces = (each.but(tiles=tuple(tile for tile in each.tiles if tile.key in keys)) for each in self.pieces)
        return replace(self, pieces=tuple(pieces))

    def read(self, objects: Objects, pieces: Sequence[Piece]) -> pa.Table | None:
        """Only the tiles at the slice's edges are filtered."""
        inside = read_rows(objects, pieces, self.number, self._holds)
        edges = read_rows(objects, pieces, self.number, lambda tile: not self._holds(tile))
        for each in self.slices if edges is not None else ():
            edges = each.of(edges)
        return concatenated([rows for rows in (inside, edges) if rows is not None])

    def _holds(self, tile: Tile) -> bool:
        return all(each.holds(tile) for each in self.slices)


def _rows(tile: Tile) -> int:
    return max(tile.rows, tile.size // _ROW_BYTES)


def merge_pieces[K: Hashable](
    cluster: Cluster, work: Mapping[K, tuple[Plan, Sequence[Piece]]], born: int, *, by_period: bool = False
) -> dict[K, Piece]:
    """For each entry, one piece with the live rows of all its pieces.

    Where too many runs overlap to be cut apart, some are merged at a time, and the results in a further round.
    """
    tiles: dict[Hashable, list[Tile]] = {owner: [] for owner in work}
    merges = merges_of(work)
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        numbered = (replace(merge, owner=n) for n, merge in enumerate(merges))
        groups = [_in_groups(merge) if rounds_left else [[merge]] for merge in numbered]
        tasks = deal([part for some in groups for group in some for part in group], cluster.slots)
        written: list[list[Tile]] = [[] for _ in merges]
        for n, some in chain(*cluster.map(partial(_merge, born, by_period), tasks) if tasks else ()):
            written[n] += some
        done, merges = merges, []
        for merge, grouped, some in zip(done, groups, written, strict=True):
            if len(grouped) > 1:
                piece = Piece.joined(merge.pieces).but(tiles=tuple(some))
                merges += _split(replace(merge, pieces=(piece,), slices=()))
            else:
                tiles[merge.owner] += some
    return {owner: Piece.joined(pieces).but(tiles=tuple(tiles[owner])) for owner, (_, pieces) in work.items()}


def merges_of[K: Hashable](work: Mapping[K, tuple[Plan, Sequence[Piece]]]) -> list[Merge]:
    return [
        part
        for owner, (plan, pieces) in work.items()
        for number, relation in enumerate(plan.relations)
        for part in _split(
            Merge(owner, number, relation, tuple(each.but(tiles=tuple(live_tiles(each, number))) for each in pieces))
        )
    ]


def _in_groups(merge: Merge) -> list[list[Merge]]:
    """Halve the runs, whose tiles are listed one run after another, until each group splits into parts that fit."""
    parts, tiles = _split(merge), merge.tiles
    sortable = set(merge.relation.key_names[:1]) <= tiles[0].bounds.keys()
    if len(tiles) < 2 or not sortable or all(part.rows <= TASK_ROWS for part in parts):
        return [parts]
    half = len(tiles) // 2
    return _in_groups(merge.of(tiles[:half])) + _in_groups(merge.of(tiles[half:]))


def deal(merges: Sequence[Merge], slots: int) -> list[list[Merge]]:
    """What each task is to do. Neighbours stay together, so the tiles that they share come from the cache."""
    count = slots * max(1, ceil(sum(merge.rows for merge in merges) / slots / _FULL_A_TASK / TASK_ROWS))
    together = max(1, min(_FULL_A_TASK, len(merges) // count // 2))
    bundles = [merges[start : start + together] for start in range(0, len(merges), together)]
    tasks: list[list[Merge]] = [[] for _ in range(min(count, len(bundles)))]
    loads = [(0, n) for n in range(len(tasks))]
    for load, bundle in sorted(((sum(m.load for m in each), each) for each in bundles), key=lambda each: -each[0]):
        least, n = loads[0]
        tasks[n] += bundle
        heapreplace(loads, (least + load, n))
    return tasks


def _split(merge: Merge) -> list[Merge]:
    """Cut along the sort order, so that few tiles belong to two tasks. Equal keys always stay together."""
    if merge.rows <= TASK_ROWS:
        return [merge] if merge.tiles else []
    tiles, done = merge.tiles, {each.column for each in merge.slices}
    for column in (PERIOD, *merge.relation.key_names):
        if column in done or column not in tiles[0].bounds:
            continue
        parts = []
        for low, high in pairwise([None, *_cut_points(tiles, column), None]):
            cut = _Slice(column, low, high)
            parts.append(replace(merge.of(filter(cut.overlaps, tiles)), slices=(*merge.slices, cut)))
        if len(parts) > 1 and sum(part.rows for part in parts) <= 2 * merge.rows:
            return [smaller for part in parts for smaller in _split(part)]
    return [merge]


def _cut_points(tiles: Sequence[Tile], column: str) -> list[Any]:
    starts = sorted((low, _rows(tile)) for tile in tiles if (low := tile.bounds[column][0]) is not None)
    nulls = sum(_rows(tile) for tile in tiles if tile.bounds[column][0] is None)
    points, rows = [], 0
    for (before, size), (start, _) in pairwise([(None, nulls), *starts]):
        if (rows := rows + size) >= TASK_ROWS // 2 and start != before:
            points.append(start)
            rows = 0
    return points


def merging_engine() -> Connection:
    return _engine(get_ident())


@cache
def _engine(_thread: int) -> Connection:
    return connect("UTC", threads=1)


def _merge(born: int, by_period: bool, objects: Objects, merges: Sequence[Merge]) -> list[tuple[Any, list[Tile]]]:
    writer = TileWriter(objects, born, by_period=by_period)
    written = []
    for merge in merges:
        rows = merge.read(objects, merge.pieces)
        assert rows is not None
        # If a sum overflows, unmerged rows lose nothing, and the query that needs the sum reports it.
        with suppress(duckdb.DataError):
            rows = run(merging_engine(), merge.relation.merge(empty_states(rows), for_tiles=True), **{STATE: rows})
        written.append((merge.owner, writer.write(rows, merge.number, merge.relation)))
    writer.flush()
    return written
