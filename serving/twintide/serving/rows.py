"""A view's rows by name: filtered, cut to a range of time, and rolled up from its stored state."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from twintide.core.engine import INSTANT, quote
from twintide.core.plan import Order, Plan
from twintide.core.project.spec import INTEGERS
from twintide.core.state.cache import Cache
from twintide.core.state.scan import live_tiles, read_rows
from twintide.core.state.snapshot import Snapshot
from twintide.serving.answer import Answer
from twintide.serving.pruning import all_of
from twintide.serving.reading import answer
from twintide.serving.scope import Scope
from twintide.serving.seek import Key, seek_rows, span_of, values_of
from twintide.serving.selection import Selection, coarser, column_of, filters_of, regrouped, typed
from twintide.serving.statements import select

_SEEKABLE = ("VARCHAR", "DATE", "TIMESTAMP", INSTANT, *INTEGERS)


@dataclass(frozen=True)
class Shared:
    """One query's answer to several selections."""

    answer: Answer
    spans: dict[int, slice]
    """Each selection's rows, by its number."""


def view_rows(snapshot: Snapshot, queries: Cache, plan: Plan, selections: Sequence[Selection]) -> list[Shared]:
    """Selections that differ only in the keys that they seek share a query. `queries` belongs to the snapshot."""
    seekable = _seekable(plan)
    groups: defaultdict[tuple[tuple[str, ...], Selection, Key], dict[int, Sequence[str]]] = defaultdict(dict)
    for number, selection in enumerate(selections):
        early = selection.regroups or not plan.limit
        sought = [each for each in selection.where if early and len(each[1]) == 1 and each[0].lower() in seekable]
        rest = selection._replace(where=tuple(each for each in selection.where if each not in sought))
        texts = tuple(values[0] for _, values in sought)
        # A roll-up can merge the rows of different keys.
        apart = texts if selection.regroups else ()
        groups[tuple(name for name, _ in sought), rest, apart][number] = texts

    def query(names: tuple[str, ...], rest: Selection) -> _Query:
        return queries.one((plan.name, names, rest), lambda: _Query(snapshot, plan, names, rest), _Query.room)

    return [query(names, rest).run(texts) for (names, rest, _), texts in groups.items()]


def _seekable(plan: Plan) -> set[str]:
    """The time key is left out, since its value decides which periods are read."""
    time = plan.time and plan.time.key
    return {each.name.lower() for each in plan.columns if each.is_key and each.sql != time and each.type in _SEEKABLE}


class _Query:
    """All that a snapshot's answers to a selection have in common, whatever values the `sought` columns are given."""

    def __init__(self, snapshot: Snapshot, plan: Plan, sought: Sequence[str], selection: Selection) -> None:
        self._snapshot, self._zone, self._selection = snapshot, snapshot.definitions.zone, selection
        self._sought = [column_of(plan, name) for name in sought]
        filters = filters_of(snapshot, plan, selection)
        self._values = {each.table: each.values for each in filters}
        # Filters act on finished rows. On keys they can act earlier, unless that would change what a LIMIT keeps.
        early = [each for each in filters if each.key and (selection.regroups or not plan.limit or not each.column)]
        self._early = " AND ".join(f"{each.key} {each.condition}" for each in early) or "true"
        self._wanted = all_of(each.test for each in early)
        self._scope = Scope(snapshot, plan, self._wanted)
        self._tiles = [
            [
                (piece, tile)
                for piece in self._scope.pieces
                for tile in live_tiles(piece, n)
                if self._wanted(tile.bounds)
            ]
            for n in range(len(plan.relations) if sought else 0)
        ]
        self._grain = None if selection.grain is None else coarser(snapshot, plan, selection.grain)
        self._stored = plan
        self._splits = bool(sought) and not selection.regroups
        if selection.regroups:
            plan = regrouped(plan, selection)
        if self._splits:
            by_key = (Order(sql=str(plan.columns.index(column) + 1)) for column in self._sought)
            plan = plan.but(order=(*by_key, *plan.order))
        self._plan = plan
        late = (
            f"{quote(column_of(plan, each.column.name).name)} {each.condition}"
            for each in filters
            if each.column and all(each is not other for other in early)
        )
        order = "" if plan.order or plan.limit else "ORDER BY ALL"
        limit = "" if selection.limit is None or self._splits else f"LIMIT {selection.limit:d}"
        self._ending = f"WHERE {' AND '.join(late) or 'true'} {order} {limit}"

    def room(self) -> int:
        # The values are also in the cache's key and in the tests on tiles.
        values = sum(3 * table.nbytes + 128 * table.num_rows for table in self._values.values())
        return 8192 + values + 256 * len(self._scope.pieces) + 64 * sum(map(len, self._tiles))

    def run(self, texts: dict[int, Sequence[str]]) -> Shared:
        """`texts` has each selection's value for each sought column."""
        keys = self._keys(list(texts.values()))
        states = {f"__rows{n}": self._state(n, keys) for n in range(len(self._stored.relations))}
        tables = {name: rows for name, rows in states.items() if rows is not None}
        state = (
            f"FROM ({self._stored.state([name if name in tables else None for name in states])}) WHERE {self._early}"
        )
        if self._grain:
            state = f"SELECT * REPLACE ({self._grain}) FROM ({state})"
        rows = select(self._zone, f"FROM ({self._plan.finish(state)}) {self._ending}", tables | self._values)
        spans = [slice(0, rows.num_rows)] * len(texts)
        if self._splits and len(keys) > 1:
            columns = [values_of(rows[column.name]) for column in self._sought]
            spans = [span_of(columns, key) for key in keys]
        if (limit := self._selection.limit) is not None:
            spans = [slice(span.start, min(span.stop, span.start + limit)) for span in spans]
        return Shared(answer(self._snapshot, rows, [self._scope]), dict(zip(texts, spans, strict=True)))

    def _keys(self, texts: Sequence[Sequence[str]]) -> list[Key]:
        columns = (
            given if column.type == "VARCHAR" else values_of(typed(self._zone, given, column.type, column.name)[0])
            for column, given in zip(self._sought, zip(*texts, strict=True), strict=True)
        )
        return list(zip(*columns, strict=True))

    def _state(self, relation: int, keys: Sequence[Key]) -> "pa.Table | None":
        objects = self._snapshot.objects
        if not self._sought:
            return read_rows(objects, self._scope.pieces, relation, lambda tile: self._wanted(tile.bounds))
        return seek_rows(objects, self._tiles[relation], tuple(each.sql for each in self._sought), sorted(set(keys)))
