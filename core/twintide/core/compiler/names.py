"""Making an expression independent of the names in it, so that its parts can be replaced and moved."""

from collections.abc import Mapping
from typing import Any

from twintide.core.syntax import Node, arguments, column, fill, function, is_a, rewrite, walk


def detach_names(node: Any, bound: Mapping[str, str] | None = None, depth: int = 0) -> Any:
    """Lambdas get parameters that nothing else is named like, and a struct's fields get their names written out."""
    renamed = bound or {}

    def detached(part: Node) -> Node | None:
        if is_a(part, "COLUMN_REF"):
            first, *fields = part["column_names"]
            return column(renamed[first.lower()], *fields) if first.lower() in renamed else None
        # The parser takes JSON's -> for a lambda too.
        if is_a(part, "LAMBDA") and part["syntax_type"] != "SINGLE_ARROW":
            names = (each["column_names"][0].lower() for each in walk(part["lhs"]) if is_a(each, "COLUMN_REF"))
            inner = {**renamed, **{name: f"__v{depth}_{n}" for n, name in enumerate(names)}}
            return {**part, **{side: detach_names(part[side], inner, depth + 1) for side in ("lhs", "expr")}}
        if function(part) == "struct_pack":
            return {**part, "arguments": detach_names(list(map(_named, part["arguments"])), renamed, depth)}
        return None

    return rewrite(node, detached)


def _named(argument: Node) -> Node:
    value = argument["expression"]
    if argument["name"] or not is_a(value, "COLUMN_REF"):
        return argument
    name = value["column_names"][-1]
    return {"name": name, "expression": {**value, "alias": name}}


def as_struct(node: Node) -> Node:
    """`(a, b)` as a struct, which compares alike and which Arrow can hold."""
    if function(node) != "row":
        return node
    values = arguments(node)
    return fill(f"struct_pack({', '.join(f'v{n} := ${n + 1}' for n in range(len(values)))})", *map(as_struct, values))
