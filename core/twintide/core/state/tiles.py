"""Sorting state rows and cutting them into tiles."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import PERIOD
from twintide.core.plan import Relation
from twintide.core.state.objects import Objects, dump_rows, new_key
from twintide.core.state.parts import Bounds, Tile
from twintide.core.state.scan import comparable

TILE_BYTES = 256 << 10
_BOUND_CHARACTERS = 48
HASTY_GROUP_ROWS = 50_000
_PENDING_BYTES = 8 << 20


class TileWriter:
    """Gathers tiles into few requests. They are stored only once `flush` returns."""

    def __init__(self, objects: Objects, born: int, *, hasty: bool = False) -> None:
        """A `hasty` writer leaves small groups' distinct values unsorted. No query prunes by them."""
        self._least_group = HASTY_GROUP_ROWS if hasty else 0
        self._store = objects.store
        self._born = born
        self._pending: dict[str, bytes] = {}

    def write(self, rows: pa.Table, number: int, relation: Relation) -> list[Tile]:
        keys = relation.key_names
        rows = _sorted(_without_empty_states(rows), [PERIOD, *keys], self._least_group * relation.distinct)
        ordered = {name: column for name in (*keys, PERIOD) if (column := comparable(rows[name])) is not None}
        step = max(1, TILE_BYTES * rows.num_rows // max(rows.nbytes, 1))
        tiles = []
        for start in range(0, rows.num_rows, step):
            key, cut = new_key(self._born), rows.slice(start, step)
            stored = self._pending[key] = dump_rows(cut)
            bounds = {name: _bounds(column.slice(start, step)) for name, column in ordered.items()}
            tiles.append(Tile(key=key, relation=number, rows=cut.num_rows, size=len(stored), bounds=bounds))
            if sum(map(len, self._pending.values())) > _PENDING_BYTES:
                self.flush()
        return tiles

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


def _sorted(rows: pa.Table, keys: Sequence[str], least_group: int) -> pa.Table:
    """Sort by the keys that have bounds. Ranking each key's values and sorting integers is twice as fast as SQL.

    The last key is left out where the others make groups of fewer than `least_group` rows.
    """
    code, span = np.zeros(rows.num_rows, np.int64), 1
    for name in keys:
        column = comparable(rows[name])
        if column is None or not rows.num_rows or (name == keys[-1] and rows.num_rows < span * least_group):
            continue
        encoded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
        if (count := len(encoded.dictionary)) == 1:
            continue
        if span * count >= 2**63:
            code, span = np.unique(code, return_inverse=True)[1], rows.num_rows
        ranks = pc.rank(encoded.dictionary, tiebreaker="first").to_numpy().astype(np.int64) - 1
        code, span = code * count + ranks[encoded.indices.to_numpy()], span * count
    # NumPy sorts 16-bit integers in linear time.
    return rows.take(np.argsort(code.astype(np.uint16), kind="stable") if span <= 2**16 else np.argsort(code))


def _bounds(column: pa.ChunkedArray) -> Bounds:
    low, high = pc.min_max(column).as_py().values()
    if isinstance(low, str):
        low = low[:_BOUND_CHARACTERS]
        if len(high) > _BOUND_CHARACTERS:
            high = high[:_BOUND_CHARACTERS] + max(high[_BOUND_CHARACTERS:], chr(0x10FFFF))
    return low, high, column.null_count > 0
