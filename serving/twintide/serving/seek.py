"""Finding the state rows of given keys, by binary search in tiles."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import PERIOD
from twintide.core.state.objects import Objects, load_rows, room_of
from twintide.core.state.parts import Piece, Tile
from twintide.core.state.scan import comparable, concatenated, in_periods

Key = tuple[Any, ...]
"""The values of some columns, as `comparable` gives them."""

_VALUE_BYTES = 64
"""What a Python value and the pointer to it take beyond the text."""


def values_of(column: "pa.Array | pa.ChunkedArray") -> tuple[Any, ...]:
    ordered = comparable(column)
    assert ordered is not None
    return tuple(ordered.to_pylist())


def span_of(columns: Sequence[Sequence[Any]], key: Key) -> slice:
    """Where a key stands in rows that are sorted by those columns."""
    start, stop = 0, len(columns[0])
    for values, value in zip(columns, key, strict=True):
        start = bisect_left(values, value, start, stop)
        stop = bisect_right(values, value, start, stop) if start < stop and values[start] == value else start
    return slice(start, stop)


class _Searched:
    """A tile's rows. The first search scans them, which costs a fifth of what sorting them for later ones does."""

    def __init__(self, stored: bytes, columns: Sequence[str]) -> None:
        (rows,) = load_rows(stored).combine_chunks().to_batches()
        self._columns, self._used = columns, False
        self._sorted: tuple[pa.RecordBatch, list[Sequence[Any]]] = rows, []
        self.periods = frozenset(rows[PERIOD].unique().to_pylist())
        self.schema = rows.schema.serialize().to_pybytes()
        self.room = room_of(rows) + sum(rows[name].nbytes + _VALUE_BYTES * len(rows) for name in columns)

    def find(self, keys: Sequence[Key]) -> list[pa.RecordBatch]:
        rows, values = self._sorted
        if not self._used and len(keys) == 1:
            self._used = True
            return self._scan(rows, keys[0])
        if not values:
            rows, values = self._sorted = self._sort(rows)
        spans = (span_of(values, key) for key in keys)
        return [rows.slice(span.start, span.stop - span.start) for span in spans if span.start < span.stop]

    def _scan(self, rows: pa.RecordBatch, key: Key) -> list[pa.RecordBatch]:
        for name, value in zip(self._columns, key, strict=True):
            if not (matches := pc.equal(rows[name], pa.scalar(value, rows[name].type))).true_count:
                return []
            rows = rows.filter(matches)
        return [rows]

    def _sort(self, rows: pa.RecordBatch) -> tuple[pa.RecordBatch, list[Sequence[Any]]]:
        for name in (name for name in self._columns if rows[name].null_count):
            rows = rows.filter(rows[name].is_valid())
        first = rows[self._columns[0]]
        # A tile is in order only within each period, and by the keys that its view had first when it was written.
        if len(self._columns) > 1 or pc.less(first[1:], first[:-1]).true_count:
            rows = rows.sort_by([(name, "ascending") for name in self._columns])
        return rows, [values_of(rows[name]) for name in self._columns]


def seek_rows(
    objects: Objects, tiles: Sequence[tuple[Piece, Tile]], columns: tuple[str, ...], keys: Sequence[Key]
) -> "pa.Table | None":
    """The tiles' rows that have one of the keys, in their pieces' periods. The keys are sorted and differ."""
    firsts = [key[0] for key in keys]
    chosen = [(piece, tile, some) for piece, tile in tiles if (some := _within(tile, columns, keys, firsts))]

    def decode(_: str, stored: bytes) -> tuple[_Searched, int]:
        return (searched := _Searched(stored, columns)), searched.room

    decoded = objects.read((tile.key for _, tile, _ in chosen), columns, decode)
    found: defaultdict[bytes, list[pa.RecordBatch]] = defaultdict(list)
    for (piece, _, some), searched in zip(chosen, decoded, strict=True):
        if batches := searched.find(some):
            live = piece.periods.keys() >= searched.periods
            found[searched.schema] += batches if live else [in_periods(pa.concat_batches(batches), piece.periods)]
    # DuckDB pays for each batch. The order keeps the result's schema, and so the prepared statement, the same.
    return concatenated([pa.Table.from_batches([pa.concat_batches(found[schema])]) for schema in sorted(found)])


def _within(tile: Tile, columns: Sequence[str], keys: Sequence[Key], firsts: Sequence[Any]) -> Sequence[Key]:
    """The keys that the tile's bounds don't rule out."""
    for n, name in enumerate(columns):
        if name not in tile.bounds:
            continue
        low, high, _ = tile.bounds[name]
        if low is None or high is None:
            return ()
        if n:
            keys = [key for key in keys if low <= key[n] <= high]
        else:
            keys = keys[bisect_left(firsts, low) : bisect_right(firsts, high)]
    return keys
