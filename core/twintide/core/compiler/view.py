"""Splitting one view into what is computed from each event, what is stored, and what is left for reading."""

from collections.abc import Iterable, Mapping, Sequence

import duckdb

from twintide.core.compiler.aggregates import Call, States, split
from twintide.core.compiler.clauses import Clauses, read_clauses
from twintide.core.compiler.names import as_struct, detach_names
from twintide.core.compiler.refusals import aggregate, refuse_clauses, refuse_expressions
from twintide.core.compiler.scope import Scope, reads_events
from twintide.core.compiler.times import is_bucket, use_wall_clock
from twintide.core.engine import NUMBER, PERIOD, UNSTORABLE, WALL_CLOCK, Connection, cause, describe, listed, quote
from twintide.core.errors import UsageError, suggest
from twintide.core.plan import EVENTS, Column, Key, Order, Plan, Relation, State, Term, TimeKey
from twintide.core.project.spec import Source
from twintide.core.syntax import Node, Text, arguments, column, fill, render, render_from, rewrite


def compile_view(
    db: Connection,
    name: str,
    sql: str,
    sources: Mapping[str, Source],
    columns: Mapping[str, Sequence[str]],
    lookup: Sequence[str] = (),
) -> Plan:
    """`db` has an empty table for each source and reference table, and `columns` has their columns' names."""
    text = Text(f"views/{name}.sql", sql)
    select = text.select()
    refuse_clauses(text, select)
    scope = Scope(text, select["from_table"], columns, sources)
    refuse_expressions(text, select, scope.names)
    try:
        # Only an error from running the SQL says where it is. The tables are empty.
        db.execute(sql)
        outputs = describe(db, sql)
    except duckdb.Error as error:
        raise text.engine_error(error) from None
    names = [output for output, _ in outputs]
    for index, output in enumerate(names):
        if output.lower() in map(str.lower, names[:index]):
            raise text.error(None, f"two columns are named {output}. Rename one with AS.")

    def expand(star: Node) -> list[str]:
        return db.sql(f"SELECT {render(star)} FROM {render_from(select['from_table'])}").columns

    hidden = f"NULL::BIGINT AS {PERIOD}, NULL::TIMESTAMP AS {WALL_CLOCK}"
    db.execute(f"CREATE OR REPLACE TEMP VIEW {EVENTS} AS SELECT *, {hidden} FROM {quote(scope.source)}")
    try:
        clauses = read_clauses(text, detach_names(select), scope, names, expand)
        plan = _Splitter(db, text, scope, clauses, sources[scope.source].time.column).plan(name, outputs, lookup)
        db.sql(plan.finish(plan.state([None] * len(plan.relations))))
    except duckdb.Error as error:
        raise text.error(
            None, f"this can't be split between the layers; write it more plainly. {cause(error)}"
        ) from None
    return plan


class _Splitter:
    def __init__(self, db: Connection, text: Text, scope: Scope, clauses: Clauses, time: str) -> None:
        self._db, self._text, self._scope, self._clauses = db, text, scope, clauses
        self._time = (scope.alias, time.lower())
        groups = {scope.identity(node): node for node in clauses.groups}
        self._key_names = {identity: f"k{n}" for n, identity in enumerate(groups)}
        self._keys = dict(zip(self._key_names.values(), groups.values(), strict=True))
        self._inputs: dict[str, tuple[str, Node]] = {}
        self._calls: dict[Call, Node] = {Call("count", (), False): fill("count(*)")} if clauses.repeat else {}

    def plan(self, name: str, outputs: Sequence[tuple[str, str]], lookup: Sequence[str]) -> Plan:
        clauses = self._clauses
        columns = tuple(
            Column(name=output, type=kind, **self._term(item).model_dump())
            for (output, kind), item in zip(outputs, clauses.items, strict=True)
        )
        having = self._term(clauses.having) if clauses.having else None
        order = tuple(Order(direction=direction, **self._term(node).model_dump()) for node, direction in clauses.order)
        time = self._time_key()
        keys = [Key(name=key, type="", sql=self._per_event(node)) for key, node in self._keys.items()]
        first = [_lookup_key(name, wanted, columns) for wanted in lookup]
        rank = {key: n for n, key in enumerate(first)} | ({time.key: len(first) + 1} if time else {})
        keys.sort(key=lambda key: rank.get(key.name, len(first)))
        draft = Plan(
            name=name,
            source=self._scope.source,
            sql=self._text.sql,
            tables=self._scope.tables,
            origin=self._scope.origin(),
            where=self._per_event(clauses.where) if clauses.where else "true",
            inputs={input_name: self._per_event(node) for input_name, node in self._inputs.values()},
            relations=(Relation(keys=tuple(keys)),),
            time=time,
            columns=columns,
            having=having,
            order=order,
            limit=clauses.limit,
            distinct=clauses.distinct,
            repeat=clauses.repeat,
        )
        return self._with_states(draft)

    def _with_states(self, draft: Plan) -> Plan:
        types = dict(describe(self._db, draft.rows))
        for name, node in (*self._keys.items(), *self._inputs.values()):
            if UNSTORABLE.search(types[name]):
                raise self._text.error(node, f"the type {types[name]} can't be stored. Cast it to another type.")
        for call, node in self._calls.items():
            if call.function == "avg" and not NUMBER.fullmatch(types[call.inputs[0]]):
                raise self._text.error(node, "only numbers can be averaged in a view. Use avg(epoch(value)).")

        states = States(list(self._calls))
        finishes = [split(states, call) for call in self._calls]
        results = self._types(map(_whole, self._calls), draft)
        partials = zip(states.merges.items(), self._types(states.merges, draft), strict=True)
        keys = tuple(key.but(type=types[key.name]) for key in draft.keys)
        main = tuple(
            State(name=f"s{n}", type=kind, partial=partial, merge=merge)
            for n, ((partial, merge), kind) in enumerate(partials)
        )
        distinct = (
            Relation(
                keys=(*keys, Key(name=f"d{n}", type=types[name], sql=name)), where=f"{name} IS NOT NULL", distinct=True
            )
            for n, name in enumerate(states.distinct)
        )
        return draft.but(
            relations=(Relation(keys=keys, states=main), *distinct),
            aggregates=tuple(f"({sql})::{kind}" for sql, kind in zip(finishes, results, strict=True)),
        )

    def _types(self, aggregates: Iterable[str], draft: Plan) -> list[str]:
        query = f"SELECT {listed(['count(*)', *aggregates])} FROM ({draft.rows})"
        return [kind for _, kind in describe(self._db, query)[1:]]

    def _term(self, node: Node) -> Term:
        """The expression in terms of keys and finished aggregates."""
        used: list[str] = []

        def lifted(part: Node) -> Node | None:
            if aggregate(part):
                used.append(f"a{self._call(part)}")
            elif reads_events(part) and (key := self._key_names.get(self._scope.identity(part))):
                used.append(key)
            else:
                return None
            return column(used[-1])

        sql = render(rewrite(node, lifted))
        keys = tuple(name for name in self._keys if name in used)
        return Term(sql=sql, keys=keys, aggregated=any(name not in keys for name in used))

    def _call(self, node: Node) -> int:
        values = arguments(node)
        if aggregate(node) in ("count", "arg_min", "arg_max"):
            values[-1:] = map(as_struct, values[-1:])
        if condition := node["filter"]:
            # Every aggregate skips NULLs, so a filter is a NULL argument.
            values[-1:] = [fill("CASE WHEN $1 THEN $2 END", condition, values[-1] if values else fill("true"))]
        inputs = (self._inputs.setdefault(self._scope.identity(v), (f"x{len(self._inputs)}", v))[0] for v in values)
        call = Call(aggregate(node) or "", tuple(inputs), node["distinct"])
        self._calls.setdefault(call, node)
        return list(self._calls).index(call)

    def _is_time(self, node: Node) -> bool:
        return self._scope.resolve(node) == self._time

    def _per_event(self, node: Node) -> str:
        return render(use_wall_clock(node, self._is_time))

    def _time_key(self) -> TimeKey | None:
        """The key that cuts the source's time into buckets; of several, the finest."""
        buckets = [
            TimeKey(key=name, sql=render(rewrite(node, lambda part: column("__t") if self._is_time(part) else None)))
            for name, node in self._keys.items()
            if is_bucket(node, self._is_time)
        ]
        if not buckets:
            return None
        counts = listed(f"count(DISTINCT {bucket.sql})" for bucket in buckets)
        instants = "SELECT make_timestamptz(1700000000000000 + (1.01 ** range)::BIGINT) AS __t FROM range(3400)"
        try:
            found = self._db.sql(f"SELECT {counts} FROM ({instants})").fetchall()[0]
        except duckdb.Error as error:
            raise self._text.error(self._keys[buckets[0].key], f"time can't be cut this way. {cause(error)}") from None
        return buckets[found.index(max(found))]


def _whole(call: Call) -> str:
    return f"{call.function}({listed(call.inputs)})"


def _lookup_key(view: str, wanted: str, columns: Sequence[Column]) -> str:
    keys = {each.name: each.sql for each in columns if each.is_key}
    if wanted not in keys:
        raise UsageError(f"twintide.yaml: views.{view}.lookup: {wanted} isn't one of its keys. {suggest(wanted, keys)}")
    return keys[wanted]
