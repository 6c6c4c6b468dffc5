"""Users' SQL over merged views: what it may name, and which tiles it needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from twintide.core.engine import INSTANT, listed, quote
from twintide.core.errors import suggest
from twintide.core.plan import Plan
from twintide.core.syntax import RANDOM, Node, Text, children, function, is_a, is_system, render, walk
from twintide.serving.pruning import Test, all_of, any_of, compares, everything
from twintide.serving.reading import Reading

Parameters = Mapping[str, object]

_TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each", "json_tree")
_OPERATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_MIRRORED = str.maketrans("<>", "><")


@dataclass(frozen=True)
class _Use:
    table: Node
    where: Node | None
    """A condition that every row of this use must pass to have any effect."""


def run_sql(reading: Reading, sql: str, parameters: Parameters) -> pa.Table:
    text = Text("query", sql)
    root = text.select()
    for name in _parameters(root) - parameters.keys():
        raise text.error(None, f"there is no value for ${name}. Give it in params.")
    definitions = reading.snapshot.definitions
    known = {name.lower(): name for name in (*definitions.tables, *definitions.views)}
    uses = defaultdict(list)
    for use in _uses(text, root, frozenset()):
        if (name := use.table["table_name"]).lower() not in known or use.table["schema_name"]:
            raise text.error(use.table, f"there is no view {name}. {suggest(name, known.values())}")
        uses[known[name.lower()]].append(use)

    for name, places in uses.items():
        if plan := definitions.views.get(name):
            wanted = any_of(_Pushdown(reading, plan, use, parameters).test() for use in places)
            query = reading.view(plan, wanted)
        else:
            query = f"FROM {reading.show(reading.snapshot.objects.rows([definitions.tables[name].rows])[0])}"
        reading.db.execute(f"CREATE TEMP VIEW {quote(name)} AS {query}")
    values = {name: parameters[name] for name in _parameters(root)}
    try:
        try:
            return reading.db.sql(sql, params=values).to_arrow_table()
        except duckdb.BinderException, duckdb.CatalogException:
            # Only `execute` marks the place of a wrong name.
            reading.db.execute(sql, values)
            raise
    except (duckdb.ProgrammingError, duckdb.ConversionException, duckdb.NotImplementedException) as error:
        raise text.engine_error(error) from None


def _parameters(root: Node) -> set[str]:
    return {node["identifier"] for node in walk(root) if is_a(node, "PARAMETER")}


def _uses(text: Text, node: Node, local: frozenset[str], where: Node | None = None) -> Iterator[_Use]:
    """Every table that the SQL names and doesn't define. Refuses whatever would reach past the views."""
    kind = None if "class" in node else node.get("type")
    if is_system(name := function(node)):
        raise text.error(node, f"{name}() can't be used here: a query reads views, and nothing else.")
    if kind == "TABLE_FUNCTION" and (name := function(node["function"])) not in _TABLE_FUNCTIONS:
        raise text.error(node, f"{name}() can't be used here: a query reads views, and nothing else.")
    if kind == "SHOW_REF" and not node.get("query"):
        raise text.error(node, "SHOW can't be used here. `twintide status` lists the views.")
    if kind == "BASE_TABLE" and (node["table_name"].lower() not in local or node["schema_name"]):
        yield _Use(node, None if node["sample"] or node["column_name_alias"] else where)
    for entry in node.get("cte_map", {}).get("map", ()):
        yield from _uses(text, entry["value"], local)
        local |= {entry["key"].lower()}

    # WHERE rejects the NULLs of an outer join, so it can act on either side. Other joins look at rows that it drops.
    plain = kind == "JOIN" and node["ref_type"] in ("REGULAR", "CROSS", "NATURAL") and not node["sample"]
    for child in children(node):
        if child is node.get("cte_map"):
            continue
        inherited = None
        if kind == "SELECT_NODE" and child is node["from_table"] and not node["sample"]:
            inherited = node["where_clause"]
        elif plain and not node["alias"] and (child is node["left"] or child is node["right"]):
            inherited = where if node["join_type"] in ("INNER", "LEFT", "RIGHT") else None
        recursive = kind == "RECURSIVE_CTE_NODE" and child is node["right"]
        yield from _uses(text, child, local | {node["cte_name"].lower()} if recursive else local, inherited)


class _Pushdown:
    """Turns comparisons of a view's keys with constants into a test on tiles."""

    def __init__(self, reading: Reading, plan: Plan, use: _Use, parameters: Parameters) -> None:
        self._db, self._plan, self._use, self._parameters = reading.db, plan, use, parameters
        self._alias = (use.table["alias"] or plan.name).lower()
        self._keys = {column.name.lower(): column for column in plan.columns if column.is_key}

    def test(self) -> Test:
        # Under a LIMIT, rows that the query drops still decide which rows the view has.
        return self._test(self._use.where) if self._use.where and not self._plan.limit else everything

    def _test(self, node: Node) -> Test:
        match node["type"]:
            case "CONJUNCTION_AND":
                return all_of(map(self._test, node["children"]))
            case "CONJUNCTION_OR":
                return any_of(map(self._test, node["children"]))
            case "COMPARE_IN":
                return self._compare(node["children"][0], "=", node["children"][1:])
            case "COMPARE_BETWEEN":
                ends = ((">=", node["lower"]), ("<=", node["upper"]))
                return all_of(self._compare(node["input"], operator, [end]) for operator, end in ends)
        if not is_a(node, "COMPARISON") or not (operator := _OPERATORS.get(node["type"])):
            return everything
        left, right = node["left"], node["right"]
        return all_of(
            [self._compare(left, operator, [right]), self._compare(right, operator.translate(_MIRRORED), [left])]
        )

    def _compare(self, subject: Node, operator: str, constants: Sequence[Node]) -> Test:
        by_day = is_a(subject, "CAST") and subject["type_expr"].get("type_name", "").lower() == "date"
        reference = subject["child"] if by_day else subject
        if not is_a(reference, "COLUMN_REF") or not all(map(_is_constant, constants)):
            return everything
        *qualifier, name = (part.lower() for part in reference["column_names"])
        key = self._keys.get(name)
        if key is None or qualifier not in ([], [self._alias]) or (by_day and key.type not in (INSTANT, "DATE")):
            return everything
        values = self._values(constants, "DATE" if by_day else key.type)
        if values is None:
            return everything
        if not by_day or key.type == "DATE":
            return compares(key.sql, operator, values[0])
        starts, ends = (values[1], values[2])
        if operator == "=":
            return all_of([compares(key.sql, ">=", starts), compares(key.sql, "<", ends)])
        return compares(key.sql, ">=" if ">" in operator else "<", starts if operator in (">=", "<") else ends)

    def _values(self, constants: Sequence[Node], kind: str) -> pa.Table | None:
        """The constants in the key's type, if comparing there means the same. A date comes with its day's ends."""
        rows = []
        for sql in map(render, constants):
            value = f"try_cast({sql} AS {kind})"
            exact = f"typeof({sql}) = 'VARCHAR'" if kind == "VARCHAR" else f"typeof({sql}) NOT IN ('DOUBLE', 'FLOAT')"
            rows.append(f"(CASE WHEN {exact} AND {value} = ({sql}) THEN {value} END)")
        day = ", date_trunc('day', v::TIMESTAMPTZ), date_trunc('day', (v + 1)::TIMESTAMPTZ)" * (kind == "DATE")
        used = {name: self._parameters[name] for constant in constants for name in _parameters(constant)}
        try:
            return self._db.sql(f"SELECT v{day} FROM (VALUES {listed(rows)}) AS t(v)", params=used).to_arrow_table()
        except duckdb.Error:
            return None


def _is_constant(node: Node) -> bool:
    """Whether the expression has one value throughout the query. The clock stands still within a transaction."""

    def varies(part: Node) -> bool:
        if is_a(part, "COLUMN_REF"):
            return part["column_names"][0].lower() not in ("current_date", "current_timestamp")
        return part.get("class") in ("SUBQUERY", "COLLATE", "WINDOW") or function(part) in RANDOM

    return not any(map(varies, walk(node)))
