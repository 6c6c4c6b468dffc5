"""Reading state rows back from tiles."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import PERIOD
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Piece, Tile


def comparable(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The column as values that Python orders as SQL does, or None if its type has no such form."""
    if pa.types.is_date32(column.type):
        return column.cast(pa.int32())
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.int64())
    return column if pa.types.is_integer(column.type) or pa.types.is_string(column.type) else None


def in_periods(rows: pa.Table, periods: Iterable[int]) -> pa.Table:
    return rows.filter(pc.is_in(rows[PERIOD], pa.array(list(periods), pa.int64())))


def live_tiles(piece: Piece, relation: int) -> list[Tile]:
    """A relation's tiles that may have rows in the piece's periods."""

    def lives(tile: Tile) -> bool:
        low, high, _ = tile.bounds[PERIOD]
        assert isinstance(low, int) and isinstance(high, int)
        return low in piece.periods or any(low <= period <= high for period in piece.periods)

    return [tile for tile in piece.tiles if tile.relation == relation and lives(tile)]


def read_rows(
    objects: Objects, pieces: Iterable[Piece], relation: int, wanted: Callable[[Tile], bool] = lambda _: True
) -> pa.Table | None:
    """One relation's rows in the pieces' periods, from the tiles that are wanted; None if there is no such tile."""
    chosen = [(piece, tile) for piece in pieces for tile in live_tiles(piece, relation) if wanted(tile)]
    tables = []
    for (piece, tile), rows in zip(chosen, objects.rows(tile.key for _, tile in chosen), strict=True):
        low, high, _ = tile.bounds[PERIOD]
        tables.append(rows if low == high else in_periods(rows, piece.periods))
    return concatenated(tables)


def concatenated(tables: Sequence[pa.Table]) -> pa.Table | None:
    if not tables:
        return None
    # An engine labels instants with its own zone, which says nothing about their values; empty states have no type.
    schema = tables[0].schema
    for other in (rows.schema for rows in tables if rows.schema != schema):
        schema = pa.schema(new if pa.types.is_null(old.type) else old for old, new in zip(schema, other, strict=True))
    return pa.concat_tables(rows if rows.schema == schema else rows.cast(schema) for rows in tables)


def empty_states(rows: pa.Table | None) -> frozenset[str]:
    """Merging a state that is NULL in every row gives NULL, but takes DuckDB as long as merging any other."""
    return frozenset(() if rows is None else (field.name for field in rows.schema if pa.types.is_null(field.type)))
