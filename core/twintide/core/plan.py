"""A compiled view, as SQL over plain columns: partial, merge and finish.

State columns have fixed names: `k0…` are the group keys, `s0…` the mergeable states, and `d0…` the values that
an aggregate takes distinctly. Finish calls the aggregates' results `a0…`.
"""

from collections.abc import Collection, Sequence
from functools import cache

from twintide.core.engine import INSTANT, PERIOD, listed, quote
from twintide.core.model import Model, fingerprint

EVENTS = "__events"
STATE = "__state"
_ORDERED = frozenset({"VARCHAR", "DATE", "TIMESTAMP", INSTANT, "TINYINT", "SMALLINT", "INTEGER", "BIGINT"})


class Key(Model):
    name: str
    type: str
    sql: str


class State(Model):
    name: str
    type: str
    partial: str
    """An aggregate over the columns of `Plan.rows`."""
    merge: str
    """An aggregate function that is associative and commutative."""


class Relation(Model):
    """State rows: one for each period and value of `keys`. Tiles are sorted by the period, then by these in order."""

    keys: tuple[Key, ...]
    states: tuple[State, ...] = ()
    where: str = "true"
    distinct: bool = False
    """Whether the last key is no group key, but the value that an aggregate takes distinctly."""

    @property
    def key_names(self) -> list[str]:
        return [key.name for key in self.keys]

    @property
    def is_set(self) -> bool:
        """Whether it is only keys that tiles are sorted by. Sorting drops their repeats faster than SQL does."""
        return not self.states and all(key.type in _ORDERED for key in self.keys)

    def partial(self, rows: str, *, for_tiles: bool = False) -> str:
        values = f", {self.keys[-1].sql} AS {self.keys[-1].name}" if self.distinct else ""
        origin = f"(SELECT *{values} FROM ({rows}) WHERE {self.where})"
        return self._grouped([state.partial for state in self.states], origin, for_tiles)

    def merge(self, empty: Collection[str] = (), *, for_tiles: bool = False) -> str:
        aggregates = ["NULL" if state.name in empty else f"{state.merge}({state.name})" for state in self.states]
        return self._grouped(aggregates, f"({self.typed(STATE)})", for_tiles)

    def typed(self, table: str | None) -> str:
        """State rows from Arrow, which knows fewer types than SQL does; no rows for no table."""
        stored: list[Key | State] = [*self.keys, *self.states]
        columns = [(PERIOD, "BIGINT"), *((column.name, column.type) for column in stored)]
        casts = listed(f"{name if table else 'NULL'}::{kind} AS {name}" for name, kind in columns)
        return f"SELECT {casts} {f'FROM {table}' if table else 'WHERE false'}"

    def _grouped(self, aggregates: Sequence[str], origin: str, for_tiles: bool) -> str:
        keys = listed([PERIOD, *self.key_names])
        states = (f"({sql})::{state.type} AS {state.name}" for sql, state in zip(aggregates, self.states, strict=True))
        columns = listed([*sorted(self.key_names), PERIOD, *states])
        return f"SELECT {columns} FROM {origin}{'' if for_tiles and self.is_set else f' GROUP BY {keys}'}"


class Term(Model):
    """An expression over keys and finished aggregates."""

    sql: str
    keys: tuple[str, ...] = ()
    aggregated: bool = False


class Column(Term):
    name: str
    type: str

    @property
    def is_key(self) -> bool:
        """Whether the column is a group key as it stands; then its SQL is that key's name."""
        return self.keys == (self.sql,)


class Order(Term):
    direction: str = ""


class TimeKey(Model):
    key: str
    sql: str
    """The key as a function of the instant `__t`. It never falls as the instant rises."""


class Plan(Model):
    name: str
    source: str
    sql: str = ""
    tables: tuple[str, ...] = ()
    origin: str = EVENTS
    """The FROM clause, with the events in place of the source."""
    where: str = "true"
    inputs: dict[str, str] = {}
    """The aggregates' arguments, by the names that states use."""
    relations: tuple[Relation, ...]
    """The first has every group. Each of the others has the distinct values of one argument."""
    time: TimeKey | None = None
    aggregates: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    having: Term | None = None
    order: tuple[Order, ...] = ()
    limit: str = ""
    distinct: bool = False
    repeat: bool = False
    """A view without aggregates stores each different row once, with its count."""

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.relations[0].keys

    @property
    def expressions(self) -> dict[str, str]:
        """All that the view computes from one event."""
        return {key.name: key.sql for key in self.keys} | self.inputs

    @property
    def rows(self) -> str:
        computed = (f"{sql} AS {name}" for name, sql in self.expressions.items())
        return f"SELECT {listed([PERIOD, *computed])} FROM {self.origin} WHERE {self.where}"

    def fingerprint(self, zone: str) -> str:
        """Changes when stored state would mean something else. Finish and the order of tiles are not part of it."""
        relations = [(sorted(map(fingerprint, each.keys)), each.states, each.where) for each in self.relations]
        return fingerprint(self.source, self.origin, self.where, self.inputs, relations, zone)

    def state(self, tables: Sequence[str | None]) -> str:
        """All relations as one, given the table that holds each."""
        return " UNION ALL BY NAME ".join(
            f"({relation.typed(table)})" for relation, table in zip(self.relations, tables, strict=True)
        )

    def finish(self, state: str) -> str:
        keys = [key.name for key in self.keys]
        merged = listed([*keys, *(f"{sql} AS a{n}" for n, sql in enumerate(self.aggregates))]) or "count(*)"
        groups = f"SELECT {merged} FROM ({state}) GROUP BY {listed(keys) or '()'}"
        if self.repeat:
            groups = f"SELECT *, unnest(range({'least(a0, 1)' if self.distinct else 'a0'})) FROM ({groups})"
        # The columns get their names last, so that none can hide a key or an aggregate.
        columns = listed(f"({column.sql})::{column.type}" for column in self.columns)
        order = [f"{term.sql} {term.direction}" for term in self.order]
        if order or self.limit:
            # Ties are broken, so that the rows under a limit don't depend on how state is laid out.
            order += [str(n + 1) for n in range(len(self.columns))]
        return (
            f"FROM (SELECT {'DISTINCT ' * self.distinct}{columns} FROM ({groups})"
            f"{f' WHERE {self.having.sql}' if self.having else ''}{f' ORDER BY {listed(order)}' if order else ''}"
            f" {self.limit}) AS finished({listed(quote(column.name) for column in self.columns)})"
        )


def rejects_name(source: str) -> str:
    return f"{source}.rejects"


@cache
def rejects_plan(source: str) -> Plan:
    """Rejects are a view like any other, so they commit, fold and get recomputed with the rest."""
    types = {"stamp": INSTANT, "origin": "VARCHAR", "part": "INTEGER", "position": "BIGINT"}
    keys = [Key(name=f"k{n}", type=kind, sql=quote(name)) for n, (name, kind) in enumerate(types.items())]
    keys += [Key(name="k4", type="VARCHAR", sql="reason"), Key(name="k5", type="BLOB", sql="value")]
    names = [*types, "reason", "value"]
    return Plan(
        name=rejects_name(source),
        source=source,
        relations=(
            Relation(keys=tuple(keys), states=(State(name="s0", type="BIGINT", partial="count(*)", merge="sum"),)),
        ),
        aggregates=("sum(s0)::BIGINT",),
        columns=tuple(Column(name=name, type=key.type, sql=key.name) for name, key in zip(names, keys, strict=True)),
        repeat=True,
    )
