"""SQL that can't be kept right in both layers, refused at its place."""

from collections.abc import Collection
from functools import cache

from twintide.core.compiler.aggregates import AGGREGATES, SYNONYMS
from twintide.core.engine import connect
from twintide.core.syntax import CLOCKS, RANDOM, Node, Text, arguments, function, is_a, is_system, walk

_IN_A_QUERY = "Do that in a query over the view."
_CLASSES = {
    "WINDOW": f"a view can't use window functions. {_IN_A_QUERY}",
    "SUBQUERY": "a view can't have a subquery. Join a reference table, or filter in a query over the view.",
    "COLLATE": "a view can't use COLLATE. Compare lower(text) or strip_accents(text).",
    "PARAMETER": "a view can't have parameters. Group by the column, and filter in a query over the view.",
    "POSITIONAL_REFERENCE": "write the column's name.",
}
_AGGREGATE_MACROS = ("geomean", "geometric_mean", "wavg", "weighted_avg", "variant_group_array")


@cache
def _aggregate_names() -> frozenset[str]:
    listing = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate' OR function_name LIKE ?"
    with connect("UTC", threads=1) as db:
        return frozenset([*(name for (name,) in db.execute(listing, ["json_group%"]).fetchall()), *_AGGREGATE_MACROS])


def aggregate(node: Node) -> str | None:
    """The entry in the table of aggregates that the node calls."""
    name = function(node) or ""
    name = SYNONYMS.get(name, name)
    return name if name in AGGREGATES else None


def refuse_clauses(text: Text, select: Node) -> None:
    if select["type"] != "SELECT_NODE":
        place = text.at("union|intersect|except")
        raise text.error(place, "a view is one SELECT. Make a view of each side, and combine them in a query.")
    groups = list(range(len(select["group_expressions"])))
    modifiers = select["modifiers"]
    rules = [
        (select["cte_map"]["map"], "with", "a view can't use WITH. Write the expressions in the SELECT itself."),
        (select["qualify"], "qualify", f"a view can't use QUALIFY. {_IN_A_QUERY}"),
        (select["sample"], "sample", "a sample differs between runs. Filter on a column instead."),
        (
            select["group_sets"] not in ([], [groups]),
            "rollup|cube|grouping",
            "a view has one grouping. Group by all the keys, and roll up with `query VIEW --by`.",
        ),
        (any(each.get("distinct_on_targets") for each in modifiers), "distinct", "use arg_max for DISTINCT ON."),
        (any(each.get("limit_type") == "PERCENTAGE" for each in modifiers), "limit", "give LIMIT a number of rows."),
    ]
    for broken, keyword, message in rules:
        if broken:
            raise text.error(text.at(keyword), message)


def refuse_expressions(text: Text, root: Node, columns: Collection[str]) -> None:
    for node in walk(root):
        if message := _CLASSES.get(node.get("class", "")) or _fault(node, columns):
            raise text.error(node, message)


def _fault(node: Node, columns: Collection[str]) -> str | None:
    name = function(node)
    if is_a(node, "COLUMN_REF"):
        word = node["column_names"][-1].lower()
        name = word if word in CLOCKS and word not in columns else None
        if word.startswith("__"):
            return "names that start with __ are Twintide's own."
    if name is None:
        return None
    if name in CLOCKS or (name == "age" and len(arguments(node)) == 1):
        return f"{name} reads the clock, so the layers would disagree. Use the event's time, or filter in a query."
    if name in RANDOM or is_system(name):
        return f"{name}() isn't the same on every run, so the layers would disagree. Compute it from the event."
    if name in ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table", "grouping", "grouping_id"):
        return f"a view can't use {name}(). {_IN_A_QUERY}"
    if node["schema"] not in ("", "main") or node["catalog"]:
        return f"write the call as {name}(value, …)."
    if known := aggregate(node):
        if node["order_bys"]["orders"] or node["export_state"]:
            return f"{name}() takes no ORDER BY here. Use arg_min or arg_max for the first or last value."
        if len(arguments(node)) > (count := AGGREGATES[known].arguments):
            return f"{name}() can be merged only with {count} argument{'s' * (count > 1)}."
    elif name in _aggregate_names():
        return f"{name}() can't be merged between the stream and the batch layer. Use {', '.join(AGGREGATES)}."
    return None
