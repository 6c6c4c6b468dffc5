"""Finding the state rows of given keys in tiles."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import count
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import PERIOD
from twintide.core.state.objects import Objects, load_rows, room_of
from twintide.core.state.parts import Piece, Tile
from twintide.core.state.scan import concatenated, in_periods

Key = tuple[Any, ...]
"""A text or an integer for each of some columns."""

_first = itemgetter(0)
_MOST_SCANS = 8
_KEY_BYTES = 128
"""What one column of a key takes in a Python dictionary, beyond its text."""


class _Index:
    """Rows that are sorted by some columns, and where each key stands in them."""

    def __init__(self, rows: pa.RecordBatch, columns: Sequence[str]) -> None:
        self._rows = rows = _sorted(rows, columns)
        changes = reduce(pc.or_, (pc.not_equal(rows[name][1:], rows[name][:-1]) for name in columns))
        starts = pc.indices_nonzero(pa.concat_arrays([pa.array([len(rows) > 0]), changes]))
        values = [rows[name].take(starts).to_pylist() for name in columns]
        # Tuples of one value would take a third more room.
        self._single = len(columns) == 1
        self._numbers = dict(zip(values[0] if self._single else zip(*values, strict=True), count()))
        self._edges = array("q", [*starts.to_pylist(), len(rows)])

    def find(self, keys: Sequence[Key]) -> list[pa.RecordBatch]:
        numbers, edges = map(self._numbers.get, map(_first, keys) if self._single else keys), self._edges
        return [self._rows.slice(edges[n], edges[n + 1] - edges[n]) for n in numbers if n is not None]


def _sorted(rows: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
    """Without the rows that have a NULL there, which equals no key."""
    for name in columns:
        if rows[name].null_count:
            rows = rows.filter(rows[name].is_valid())
    first = rows[columns[0]]
    # A tile is in order only within each period, and by the keys that its view had first when it was written.
    if len(columns) > 1 or pc.less(first[1:], first[:-1]).true_count:
        return rows.sort_by([(name, "ascending") for name in columns])
    return rows


class _Searched:
    """A tile's rows. Searches scan them, until that has cost about as much as an index does."""

    def __init__(self, stored: bytes, columns: Sequence[str]) -> None:
        (rows,) = load_rows(stored).combine_chunks().to_batches()
        self._columns, self._scans = columns, 0
        self._held: pa.RecordBatch | _Index = rows
        self.periods = frozenset(rows[PERIOD].unique().to_pylist())
        self.schema = rows.schema.serialize().to_pybytes()
        self.room = room_of(rows) + sum(room_of(rows[name]) + _KEY_BYTES * len(rows) for name in columns)

    def find(self, keys: Sequence[Key]) -> list[pa.RecordBatch]:
        if not isinstance(held := self._held, _Index):
            self._scans += len(keys)
            if self._scans <= _MOST_SCANS:
                return self._scan(held, keys)
            held = self._held = _Index(held, self._columns)
        return held.find(keys)

    def _scan(self, rows: pa.RecordBatch, keys: Sequence[Key]) -> list[pa.RecordBatch]:
        def equal(name: str, value: object) -> pa.Array:
            return pc.equal(rows[name], pa.scalar(value, rows[name].type))

        masks = (reduce(pc.and_, map(equal, self._columns, key, strict=False)) for key in keys)
        return [rows.filter(mask) for mask in masks if mask.true_count]


class Seeker:
    """Finds keys in the tiles of some pieces. Threads may share it."""

    def __init__(self, objects: Objects, tiles: Iterable[tuple[Piece, Tile]], columns: tuple[str, ...]) -> None:
        self._objects, self._columns = objects, columns
        # A column without a least value has only NULLs.
        self._tiles: list[tuple[Any, Any, Piece, Tile]] = [
            (*tile.bounds[columns[0]][:2], piece, tile)
            for piece, tile in tiles
            if all(tile.bounds[name][0] is not None for name in columns)
        ]

    def __len__(self) -> int:
        return len(self._tiles)

    def rows(self, keys: Iterable[Key]) -> pa.Table | None:
        """The rows that have one of the keys, in their pieces' periods."""
        keys = sorted(set(keys))
        firsts = list(map(_first, keys))
        chosen = [
            (piece, tile, some)
            for low, high, piece, tile in self._tiles
            if (some := keys[bisect_left(firsts, low) : bisect_right(firsts, high)])
            and (len(self._columns) == 1 or (some := self._within(tile, some)))
        ]
        decoded = self._objects.read((tile.key for _, tile, _ in chosen), self._columns, self._decode)
        found: defaultdict[bytes, list[pa.RecordBatch]] = defaultdict(list)
        for (piece, _, some), searched in zip(chosen, decoded, strict=True):
            if batches := searched.find(some):
                live = piece.periods.keys() >= searched.periods
                found[searched.schema] += batches if live else [in_periods(pa.concat_batches(batches), piece.periods)]
        # The order keeps the result's schema, and so the prepared statement, the same. DuckDB pays for each chunk.
        rows = concatenated([pa.Table.from_batches([pa.concat_batches(found[schema])]) for schema in sorted(found)])
        return None if rows is None else rows.combine_chunks()

    def _within(self, tile: Tile, keys: list[Key]) -> list[Key]:
        for n, name in enumerate(self._columns):
            low, high, _ = tile.bounds[name]
            keys = [key for key in keys if low <= key[n] <= high]
        return keys

    def _decode(self, _: str, stored: bytes) -> tuple[_Searched, int]:
        return (searched := _Searched(stored, self._columns)), searched.room
