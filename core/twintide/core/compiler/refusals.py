"""SQL that can't be kept right in both layers, refused at its place."""

from collections.abc import Collection

from twintide.core.compiler.aggregates import AGGREGATES, SYNONYMS
from twintide.core.syntax import CLOCKS, RANDOM, Node, Text, arguments, function, is_a, is_system, walk

_IN_A_QUERY = "Do that in a query over the view."
_CLASSES = {
    "WINDOW": f"a view can't use window functions. {_IN_A_QUERY}",
    "SUBQUERY": "a view can't have a subquery. Join a reference table, or filter in a query over the view.",
    "COLLATE": "a view can't use COLLATE. Compare lower(text) or strip_accents(text).",
    "PARAMETER": "a view can't have parameters. Group by the column, and filter in a query over the view.",
    "POSITIONAL_REFERENCE": "write the column's name.",
}
_AGGREGATE_NAMES = """
    any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last
    arg_min arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg bool_and
    bool_or combine_aggr corr count count_if count_star countif covar_pop covar_samp decimal_average entropy favg first
    fsum geomean geometric_mean group_concat histogram histogram_exact json_group_array json_group_object
    json_group_structure kahan_sum kurtosis kurtosis_pop last list listagg lttb mad max max_by mean median min min_by
    mode product quantile quantile_cont quantile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope
    regr_sxx regr_sxy regr_syy reservoir_quantile sem skewness stddev stddev_pop stddev_samp string_agg sum
    sum_no_overflow sumkahan var_pop var_samp variance variant_group_array variant_group_object wavg weighted_avg
"""
ENGINE_AGGREGATES = frozenset(_AGGREGATE_NAMES.split())
"""DuckDB's aggregates, and its macros that call one. Asking it for them would take a tenth of `twintide check`."""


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
    elif name in ENGINE_AGGREGATES:
        return f"{name}() can't be merged between the stream and the batch layer. Use {', '.join(AGGREGATES)}."
    return None
