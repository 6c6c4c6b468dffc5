"""Cutting state rows into sorted tiles."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import PERIOD
from twintide.core.plan import Relation
from twintide.core.state.objects import Objects, dump_rows, new_key
from twintide.core.state.order import Places, order
from twintide.core.state.parts import Bounds, Tile
from twintide.core.state.scan import comparable

TILE_BYTES = 256 << 10
_BOUND_CHARACTERS = 48
_PENDING_BYTES = 8 << 20


class TileWriter:
    """Gathers tiles into few requests. They are stored only once `flush` returns."""

    def __init__(self, objects: Objects, born: int, *, by_period: bool = False) -> None:
        """With `by_period`, no tile has rows of two periods."""
        self._by_period = by_period
        self._store = objects.store
        self._born = born
        self._pending: dict[str, bytes] = {}

    def write(self, rows: pa.Table, number: int, relation: Relation) -> list[Tile]:
        rows = _without_empty_states(rows).combine_chunks()
        tiles = []
        for places in self._cuts(rows, order(rows, relation)):
            key, cut = new_key(self._born), rows.take(places)
            stored = self._pending[key] = dump_rows(cut)
            ordered = ((name, comparable(cut[name])) for name in (*relation.key_names, PERIOD))
            bounds = {name: _bounds(column) for name, column in ordered if column is not None}
            tiles.append(Tile(key=key, relation=number, rows=cut.num_rows, size=len(stored), bounds=bounds))
            if sum(map(len, self._pending.values())) > _PENDING_BYTES:
                self.flush()
        return tiles

    def _cuts(self, rows: pa.Table, places: Places) -> Iterator[Places]:
        """Each tile's rows."""
        step = max(1, TILE_BYTES * rows.num_rows // max(rows.nbytes, 1))
        edges = np.flatnonzero(np.diff(rows[PERIOD].to_numpy()[places])) + 1 if self._by_period else places[:0]
        for stretch in np.split(places, edges):
            yield from (stretch[start : start + step] for start in range(0, len(stretch), step))

    def flush(self) -> None:
        if self._pending:
            self._store.put(self._pending)
            self._pending = {}


def _without_empty_states(rows: pa.Table) -> pa.Table:
    """A struct that is NULL in every row would still take the room of its fields."""
    for n, (field, column) in enumerate(zip(rows.schema, rows.columns, strict=True)):
        if pa.types.is_struct(field.type) and column.null_count == len(column):
            rows = rows.set_column(n, field.name, pa.nulls(len(column)))
    return rows


def _bounds(column: pa.ChunkedArray) -> Bounds:
    low, high = pc.min_max(column).as_py().values()
    if isinstance(low, str):
        low = low[:_BOUND_CHARACTERS]
        if len(high) > _BOUND_CHARACTERS:
            high = high[:_BOUND_CHARACTERS] + max(high[_BOUND_CHARACTERS:], chr(0x10FFFF))
    return low, high, column.null_count > 0
