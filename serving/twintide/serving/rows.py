"""A view's rows by name: filtered, cut to a range of time, and rolled up from its stored state."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from twintide.core.engine import UNSTORABLE, listed, quote
from twintide.core.plan import Column, Plan
from twintide.core.project.columns import INTEGERS
from twintide.core.state.cache import Cache
from twintide.core.state.objects import room_of
from twintide.core.state.parts import Piece, Tile
from twintide.core.state.scan import empty_states, live_tiles, read_rows
from twintide.core.state.snapshot import Snapshot
from twintide.serving.answer import Answer
from twintide.serving.pruning import all_of
from twintide.serving.reading import answer, without_states
from twintide.serving.render import json_object
from twintide.serving.scope import Scope
from twintide.serving.seek import Key, Seeker
from twintide.serving.selection import Selection, coarser, column_of, filters_of, regrouped, typed
from twintide.serving.statements import Tables, select, select_tuples

Texts = tuple[str, ...]
"""A value for each column that is sought."""

_CACHE_BYTES = 16 << 20
_OBJECTS = Cache(1 << 20)
"""The SQL that renders a row, by the names and types of its columns."""


class Views:
    """One snapshot's views. Threads may share it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._cache = Cache(_CACHE_BYTES)

    def answer(self, plan: Plan, selection: Selection) -> Answer:
        names, texts, rest = _split(_seekable(plan), plan, selection)
        if names:
            return self._query(plan, names, rest).answer(texts)
        # Without a key, a read can be costly, and many ask for the same.
        whole = partial(self._query(plan, (), rest).answer, ())
        return self._cache.one((plan.name, rest), whole, lambda answer: room_of(answer.rows) + _room(rest))

    def render(self, plan: Plan, selections: Sequence[Selection]) -> list[bytes]:
        """Selections that differ only in the keys that they seek share a query."""
        seekable = _seekable(plan)
        asked = [_split(seekable, plan, selection) for selection in selections]
        groups: defaultdict[tuple[Texts, Selection], set[Texts]] = defaultdict(set)
        for names, texts, rest in asked:
            groups[names, rest].add(texts)
        rendered: dict[tuple[Texts, Selection], dict[Texts, bytes]] = {
            (names, rest): self._query(plan, names, rest).render(list(texts))
            if names
            else {(): self.answer(plan, rest).json()}
            for (names, rest), texts in groups.items()
        }
        return [rendered[names, rest][texts] for names, texts, rest in asked]

    def _query(self, plan: Plan, names: Texts, rest: Selection) -> _Query:
        key = (plan.name, names, rest)
        return self._cache.one(key, lambda: _Query(self.snapshot, plan, names, rest), _Query.room)


def _room(selection: Selection) -> int:
    return 1024 + sum(128 + 4 * len(text) for _, texts in selection.where for text in texts)


def _seekable(plan: Plan) -> set[str]:
    keys = (column for column in plan.columns if column.is_key and not (plan.time and column.sql == plan.time.key))
    return {column.name.lower() for column in keys if column.type in ("VARCHAR", *INTEGERS)}


def _split(seekable: Collection[str], plan: Plan, selection: Selection) -> tuple[Texts, Texts, Selection]:
    """The columns to seek, their values, and the rest of the selection."""
    names, texts, others = [], [], []
    for name, values in selection.where:
        if len(values) == 1 and name.lower() in seekable and (not plan.limit or selection.regroups):
            names.append(name)
            texts.append(values[0])
        else:
            others.append((name, values))
    return tuple(names), tuple(texts), Selection(tuple(others), *selection[1:])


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
        scope = Scope(snapshot, plan, self._wanted)
        self._pieces, self._rowless = scope.pieces, answer(snapshot, pa.table({}), [scope])
        self._seekers = [
            Seeker(snapshot.objects, self._tiles(n), tuple(column.sql for column in self._sought))
            for n in range(len(plan.relations) if sought else 0)
        ]
        self._grain = None if selection.grain is None else coarser(snapshot, plan, selection.grain)
        self._stored, self._plan = plan, regrouped(plan, selection) if selection.regroups else plan
        late = [(each.column.name, each.condition) for each in filters if each.column and each not in early]
        self._late = " AND ".join(f"{quote(column_of(self._plan, name).name)} {test}" for name, test in late) or "true"
        # A roll-up can merge the rows of different keys.
        self._shares = not selection.regroups and not any(UNSTORABLE.search(c.type) for c in plan.columns)

    def room(self) -> int:
        return 8192 + 2 * _room(self._selection) + 256 * len(self._pieces) + 96 * sum(map(len, self._seekers))

    def answer(self, texts: Texts) -> Answer:
        sql, tables = self._sql(self._keys([texts]))
        limit = "" if self._selection.limit is None else f"LIMIT {self._selection.limit:d}"
        return replace(self._rowless, rows=select(self._zone, f"{sql} {limit}", tables))

    def render(self, asked: Sequence[Texts]) -> dict[Texts, bytes]:
        """The JSON of each answer."""
        if not self._shares:
            return {texts: self.answer(texts).json() for texts in asked}
        keys, columns = self._keys(asked), self._plan.columns
        sql, tables = self._sql(keys)
        shown = listed([*(f"c{columns.index(column)}" for column in self._sought), self._json_object(columns)])
        sql = f"SELECT {shown} FROM ({sql}) AS result({listed(f'c{n}' for n in range(len(columns)))})"
        found: defaultdict[Key, list[str]] = defaultdict(list)
        for row in select_tuples(self._zone, sql, tables):
            found[row[:-1]].append(row[-1])
        arrays = (f"[{', '.join(found[key][: self._selection.limit])}]".encode() for key in keys)
        return dict(zip(asked, self._rowless.json_with(arrays), strict=True))

    def _json_object(self, columns: Sequence[Column]) -> str:
        def sql() -> str:
            nulls = listed(f"NULL::{column.type}" for column in columns)
            kinds = select(self._zone, f"SELECT {nulls}", {}).schema.types
            return json_object([column.name for column in columns], kinds)

        return _OBJECTS.one(tuple((column.name, column.type) for column in columns), sql, lambda text: 4 * len(text))

    def _keys(self, asked: Sequence[Texts]) -> list[Key]:
        columns = (
            texts if column.type == "VARCHAR" else typed(self._zone, texts, column.type, column.name)[0].to_pylist()
            for column, texts in zip(self._sought, zip(*asked, strict=True), strict=True)
        )
        return list(zip(*columns, strict=True))

    def _sql(self, keys: Sequence[Key]) -> tuple[str, Tables]:
        """The query for the keys' rows, and the tables that it reads."""
        states = {f"__rows{n}": self._state(n, keys) for n in range(len(self._stored.relations))}
        tables = {name: rows for name, rows in states.items() if rows is not None}
        state = self._stored.state([name if name in tables else None for name in states])
        state = f"FROM ({state}) WHERE {self._early}"
        if self._grain:
            state = f"SELECT * REPLACE ({self._grain}) FROM ({state})"
        plan = without_states(self._plan, empty_states(states["__rows0"]))
        one_group = {key.name for key in plan.keys} <= {column.sql for column in self._sought}
        order = "" if plan.order or plan.limit or one_group else "ORDER BY ALL"
        return f"FROM ({plan.finish(state)}) WHERE {self._late} {order}", tables | self._values

    def _tiles(self, relation: int) -> Iterator[tuple[Piece, Tile]]:
        for piece in self._pieces:
            yield from ((piece, tile) for tile in live_tiles(piece, relation) if self._wanted(tile.bounds))

    def _state(self, relation: int, keys: Sequence[Key]) -> pa.Table | None:
        if self._sought:
            return self._seekers[relation].rows(keys)
        return read_rows(self._snapshot.objects, self._pieces, relation, lambda tile: self._wanted(tile.bounds))
