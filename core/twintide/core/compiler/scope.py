"""A view's FROM clause, and what each name in the view refers to."""

from collections.abc import Collection, Mapping
from typing import Any

from twintide.core.errors import suggest
from twintide.core.plan import EVENTS
from twintide.core.syntax import Node, Text, column, function, is_a, render_from, rewrite, shape, walk

# Each of these gives an event its rows whatever other events there are, so events can be joined in any batches.
_JOINS = ("INNER", "LEFT", "SEMI", "ANTI")


class Scope:
    """One source, joined to any number of reference tables."""

    def __init__(self, text: Text, origin: Node, columns: Mapping[str, Collection[str]], sources: Collection[str]):
        self._text = text
        self._origin = origin
        self._known = {name.lower(): name for name in columns}
        first, *others = leaves = self._leaves(origin)
        names = [self._known[leaf["table_name"].lower()] for leaf in leaves]
        self.source, self.tables = names[0], tuple(sorted(set(names[1:])))
        if self.source not in sources:
            raise text.error(first, f"a view's FROM starts with a source. {suggest(self.source, sources)}")
        for leaf, name in zip(others, names[1:], strict=True):
            if name in sources:
                raise text.error(leaf, "a view reads one source. Make a view of each, and join them in a query.")
        self._first = first
        filters = [join["right"] for join in walk(origin) if join.get("join_type") in ("SEMI", "ANTI")]
        self._columns = {
            (leaf["alias"] or name).lower(): {each.lower() for each in columns[name]}
            for leaf, name in zip(leaves, names, strict=True)
            if leaf not in filters
        }
        self.alias = next(iter(self._columns))
        self.relations = {(leaf["alias"] or leaf["table_name"]).lower() for leaf in leaves}
        self.names = {name for each in self._columns.values() for name in each}

    def _leaves(self, table: Node) -> list[Node]:
        text = self._text
        if table["sample"]:
            raise text.error(text.at("tablesample"), "a sample differs between runs. Filter on a column instead.")
        if table["type"] == "JOIN" and not table["alias"]:
            if table["join_type"] not in _JOINS or table["ref_type"] not in ("REGULAR", "NATURAL", "CROSS", "ASOF"):
                raise text.error(table["right"], "this join needs all events at once. Use JOIN or LEFT JOIN.")
            return self._leaves(table["left"]) + self._leaves(table["right"])
        if table["type"] != "BASE_TABLE" or table["column_name_alias"] or table["schema_name"] or table["at_clause"]:
            raise text.error(table, "a view reads FROM a source by its name, joined to reference tables by theirs.")
        if (name := table["table_name"]).lower() not in self._known:
            raise text.error(table, f"there is no source or table {name}. {suggest(name, self._known.values())}")
        return [table]

    def origin(self) -> str:
        """The FROM clause, with the kernel's events in place of the source."""

        def replaced(table: Node) -> Node:
            if table is self._first:
                return {**table, "table_name": EVENTS, "qualified_name": {"path": [EVENTS]}, "alias": self.alias}
            return {**table, "left": replaced(table["left"])}

        return render_from(replaced(self._origin))

    def resolve(self, node: Node) -> tuple[str, str] | None:
        """The relation and column that a reference names. A column that USING shares is the leftmost one."""
        if not is_a(node, "COLUMN_REF"):
            return None
        *qualifier, name = (part.lower() for part in node["column_names"])
        owners = (alias for alias, names in self._columns.items() if name in names and qualifier in ([], [alias]))
        return next(((alias, name) for alias in owners), None)

    def identity(self, node: Node) -> str:
        """Equal for two spellings of one expression."""

        def spelt_out(part: Node) -> Node | None:
            if found := self.resolve(part):
                return column(*found)
            if function(part) not in (None, part.get("function_name")):
                lowered: Node = rewrite({**part, "function_name": function(part)}, spelt_out)
                return lowered
            return None

        return shape(rewrite(node, spelt_out))

    def starred(self, star: Node, name: str) -> Node:
        """The column that a star gives under this name."""
        if star["relation_name"]:
            return column(star["relation_name"], name)
        excluded = {(each["table"].lower(), each["column"].lower()) for each in star["qualified_exclude_list"]}
        owners = (alias for alias, names in self._columns.items() if name.lower() in names)
        return column(next(alias for alias in owners if (alias, name.lower()) not in excluded), name)

    def inline(self, node: Any, aliases: Mapping[str, Node], preferred: Collection[str] = ()) -> Any:
        """Put expressions in place of their aliases. A column wins over an alias that isn't `preferred`."""

        def expression(part: Node) -> Node | None:
            name = bare_name(part)
            return aliases.get(name) if name and (name in preferred or name not in self.names) else None

        return rewrite(node, expression)


def reads_events(node: Node) -> bool:
    """Whether the expression has a reference other than to a lambda's parameter."""
    return any(is_a(part, "COLUMN_REF") and not part["column_names"][0].startswith("__") for part in walk(node))


def bare_name(node: Node) -> str | None:
    """The name, if the node is an unqualified reference."""
    return node["column_names"][0].lower() if is_a(node, "COLUMN_REF") and len(node["column_names"]) == 1 else None
