"""A view's clauses with stars, aliases, ordinals and ALL written out, by DuckDB's rules for each clause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from twintide.core.compiler.refusals import aggregate
from twintide.core.compiler.scope import Scope, bare_name
from twintide.core.syntax import Node, Text, column, is_a, render_modifier, rewrite, walk

_DIRECTIONS = {"ASCENDING": "ASC", "DESCENDING": "DESC", "NULLS FIRST": "NULLS FIRST", "NULLS LAST": "NULLS LAST"}


@dataclass(frozen=True)
class Clauses:
    items: list[Node]
    where: Node | None
    groups: list[Node]
    having: Node | None
    order: list[tuple[Node, str]]
    limit: str
    distinct: bool
    repeat: bool
    """Whether the view lists events, and doesn't group them."""


def aggregated(node: Node) -> bool:
    return any(map(aggregate, walk(node)))


def read_clauses(
    text: Text, select: Node, scope: Scope, names: Sequence[str], expand: Callable[[Node], list[str]]
) -> Clauses:
    """`names` are the view's columns, and `expand` gives the names that a star stands for."""
    items: list[Node] = []
    aliases: dict[str, Node] = {}
    for item in select["select_list"]:
        if is_a(item, "STAR") and not (item["columns"] or item["replace_list"] or item.get("rename_list")):
            items += [column(*filter(None, [item["relation_name"]]), name) for name in expand(item)]
            continue
        items.append(scope.inline(item, aliases))
        if item["alias"]:
            aliases[item["alias"].lower()] = items[-1]
    for star in (node for item in items for node in walk(item) if is_a(node, "STAR")):
        raise text.error(star, "a view can use * and EXCLUDE, but no other pattern. List the columns.")

    groups = [_ordinal(node, items) or scope.inline(node, aliases) for node in select["group_expressions"]]
    group_all = select["aggregate_handling"] == "FORCE_AGGREGATES"
    if group_all:
        groups = [item for item in items if scope.reads_events(item) and not aggregated(item)]

    modifiers = {modifier["type"]: modifier for modifier in select["modifiers"]}
    outputs = {name.lower(): item for name, item in zip(names, items, strict=True)}
    order = []
    for term in modifiers.get("ORDER_MODIFIER", {}).get("orders", ()):
        node = term["expression"]
        direction = " ".join(_DIRECTIONS[word] for word in (term["type"], term["null_order"]) if word in _DIRECTIONS)
        named = _ordinal(node, items) or outputs.get(bare_name(node) or "") or scope.inline(node, aliases)
        order += [(each, direction) for each in (items if is_a(node, "STAR") else [named])]

    having = _having(select["having"], scope, aliases, groups)
    later = [*items, *(node for node, _ in order)]
    repeat = not (groups or group_all or having or select["group_sets"] or any(map(aggregated, later)))
    return Clauses(
        items=items,
        where=scope.inline(select["where_clause"], aliases),
        groups=[node for node in later if scope.reads_events(node)] if repeat else groups,
        having=having,
        order=order,
        limit=render_modifier(modifiers["LIMIT_MODIFIER"]) if "LIMIT_MODIFIER" in modifiers else "",
        distinct="DISTINCT_MODIFIER" in modifiers,
        repeat=repeat,
    )


def _ordinal(node: Node, items: Sequence[Node]) -> Node | None:
    if is_a(node, "CONSTANT") and node["literal"]["kind"] == "INTEGER":
        return items[int(node["literal"]["text"]) - 1]
    return None


def _having(node: Node | None, scope: Scope, aliases: dict[str, Node], groups: Sequence[Node]) -> Node | None:
    """Outside aggregates, an alias wins over a column, unless the column is itself a key."""
    preferred = aliases.keys() - {found[1] for group in groups if (found := scope.resolve(group))}

    def inlined(part: Node) -> Node | None:
        if aggregate(part) or is_a(part, "LAMBDA") or bare_name(part):
            replaced: Node = scope.inline(part, aliases, () if aggregate(part) else preferred)
            return replaced
        return None

    resolved: Node | None = rewrite(node, inlined)
    return resolved
