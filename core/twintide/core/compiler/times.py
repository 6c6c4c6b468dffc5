"""Expressions over a source's time: which are buckets, and how to compute them cheaply."""

from collections.abc import Callable

from twintide.core.engine import WALL_CLOCK
from twintide.core.syntax import Node, arguments, column, fill, function, is_a, rewrite, walk

IsTime = Callable[[Node], bool]
_BUCKETS = {"date_trunc": "__date_trunc", "datetrunc": "__date_trunc", "time_bucket": "__time_bucket"}


def _cast_type(node: Node) -> str | None:
    return str(node["type_expr"].get("type_name", "")).lower() if is_a(node, "CAST") else None


def _inner(node: Node) -> Node | None:
    """What the node cuts into buckets, if that is what it does."""
    if _cast_type(node) == "date":
        child: Node = node["child"]
        return child
    if function(node) == "date" and len(arguments(node)) == 1:
        return arguments(node)[0]
    if function(node) in _BUCKETS and len(arguments(node)) == 2:
        size, value = arguments(node)
        return None if any(is_a(part, "COLUMN_REF") for part in walk(size)) else value
    return None


def is_bucket(node: Node, is_time: IsTime) -> bool:
    """Whether the expression is the time, or cuts it into ranges that keep their order."""
    return is_time(node) or ((inner := _inner(node)) is not None and is_bucket(inner, is_time))


def use_wall_clock(node: Node, is_time: IsTime) -> Node:
    """Converting to the zone is the costly step, and the kernel has done it once for all views."""
    wall = column(WALL_CLOCK)

    def cheaper(part: Node) -> Node | None:
        if _cast_type(part) in ("date", "timestamp") and is_time(part["child"]):
            return {**part, "child": wall}
        if (macro := _BUCKETS.get(function(part) or "")) and (inner := _inner(part)) and is_time(inner):
            return fill(f"{macro}($1, $2, $3)", *arguments(part), wall)
        return None

    rewritten: Node = rewrite(node, cheaper)
    return rewritten
