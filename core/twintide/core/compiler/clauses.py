"""A view's clauses with stars, aliases, ordinals and ALL written out, by DuckDB's rules for each clause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from twintide.core.compiler.refusals import aggregate
from twintide.core.compiler.scope import Scope, bare_name, reads_events
from twintide.core.syntax import Node, Text, fill, is_a, render_modifier, rewrite, walk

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
            items += [scope.starred(item, name) for name in expand(item)]
            continue
        items.append(scope.inline(item, aliases))
        if item["alias"]:
            aliases[item["alias"].lower()] = items[-1]
    _refuse_wholes(text, scope, items)

    groups = [_ordinal(node, items) or scope.inline(node, aliases) for node in select["group_expressions"]]
    if select["aggregate_handling"] == "FORCE_AGGREGATES":
        groups = [item for item in items if reads_events(item) and not aggregated(item)]

    modifiers = {modifier["type"]: modifier for modifier in select["modifiers"]}
    outputs = {name.lower(): item for name, item in zip(names, items, strict=True)}
    order = []
    for term in modifiers.get("ORDER_MODIFIER", {}).get("orders", ()):
        node = term["expression"]
        direction = " ".join(_DIRECTIONS[word] for word in (term["type"], term["null_order"]) if word in _DIRECTIONS)
        named = _ordinal(node, items) or outputs.get(bare_name(node) or "") or scope.inline(node, aliases)
        # A constant orders nothing, and written out it would be read as an ordinal.
        terms = items if _is_all(node) else [named]
        order += [(each, direction) for each in terms if not _made_of(each, set(), scope)]

    if "DISTINCT_MODIFIER" in modifiers:
        shown = set(map(scope.identity, items))
        for node in (node for node, _ in order if not _made_of(node, shown, scope)):
            raise text.error(node, "with DISTINCT, a row has no single value of this. Order by the view's columns.")

    having = _having(select["having"], scope, aliases, groups)
    later = [*items, *(node for node, _ in order)]
    where = scope.inline(select["where_clause"], aliases)
    _refuse_wholes(text, scope, [*later, *groups, *filter(None, [where, having]), select["from_table"]])
    repeat = not (groups or having or select["group_sets"] or any(map(aggregated, later)))
    return Clauses(
        items=items,
        where=where,
        groups=[node for node in later if reads_events(node)] if repeat else groups,
        having=having,
        order=order,
        limit=render_modifier(modifiers["LIMIT_MODIFIER"]) if "LIMIT_MODIFIER" in modifiers else "",
        distinct="DISTINCT_MODIFIER" in modifiers,
        repeat=repeat,
    )


def _refuse_wholes(text: Text, scope: Scope, nodes: Sequence[Node]) -> None:
    """A pattern or a whole row would also take in the columns that the kernel adds to events."""
    for part in (part for node in nodes for part in walk(node)):
        if is_a(part, "STAR"):
            raise text.error(part, "a view can use * and EXCLUDE, but no other pattern. List the columns.")
        if (name := bare_name(part)) in scope.relations - scope.names:
            raise text.error(part, f"{name} is a whole row. List its columns.")


def _is_all(node: Node) -> bool:
    return is_a(node, "STAR") and not (node["expr"] or node["relation_name"] or node["exclude_list"])


def _made_of(node: Node, identities: set[str], scope: Scope) -> bool:
    """Whether the expression needs nothing but constants and these expressions."""
    rest = rewrite(node, lambda part: fill("NULL") if scope.identity(part) in identities else None)
    return not (reads_events(rest) or aggregated(rest) or any(is_a(part, "STAR") for part in walk(rest)))


def _ordinal(node: Node, items: Sequence[Node]) -> Node | None:
    if is_a(node, "CONSTANT") and node["literal"]["kind"] == "INTEGER":
        return items[int(node["literal"]["text"]) - 1]
    return None


def _having(node: Node | None, scope: Scope, aliases: dict[str, Node], groups: Sequence[Node]) -> Node | None:
    """Outside aggregates, an alias wins over a column, unless the column is itself a key."""
    preferred = aliases.keys() - {found[1] for group in groups if (found := scope.resolve(group))}

    def inlined(part: Node) -> Node | None:
        if aggregate(part) or bare_name(part):
            replaced: Node = scope.inline(part, aliases, () if aggregate(part) else preferred)
            return replaced
        return None

    resolved: Node | None = rewrite(node, inlined)
    return resolved
