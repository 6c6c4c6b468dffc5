"""SQL as DuckDB's own parser reads it, so that what is analysed is exactly what runs."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb

from twintide.core.engine import cause, cursor
from twintide.core.errors import UsageError

Node = dict[str, Any]
MOST_BYTES = 1 << 20
MOST_DEPTH = 80
"""DuckDB turns a tree back into SQL only up to 256 levels of JSON, and a call takes three."""
_NOWHERE = 2**64 - 1
_LOCATION = ("query_location", "query_location_length")

CLOCKS = frozenset(
    {"now", "today", "ago", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
    | {"current_localtime", "current_localtimestamp", "get_current_time", "get_current_timestamp"}
    | {"transaction_timestamp"}
)
RANDOM = frozenset({"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "hash", "version"})
"""What differs between runs, or between versions of DuckDB."""
_SYSTEM = re.compile(
    r"current_(setting|query.*|connection_id|transaction_id|database|catalog|schemas?)|pg_(?!typeof|size_pretty).*"
    r"|(next|curr|set)val|setseed|getenv|getvariable|write_log|sleep_ms|stats|vector_type|get_block_size|format_type"
    r"|txid_current|alias|json_(de)?serialize_.*|__.*"
)


def _call(function: str, text: str) -> str:
    with cursor() as db:
        return str(db.execute(f"SELECT {function}(?::VARCHAR)", [text]).fetchall()[0][0])


@dataclass(frozen=True)
class Text:
    """SQL as the user wrote it, with the name of its place."""

    name: str
    sql: str
    lead: int = 0
    """How many bytes were put before the user's own."""

    def select(self) -> Node:
        """The one SELECT statement that the text must be."""
        if len(self.sql.encode()) > MOST_BYTES:
            raise self.error(None, f"the SQL is longer than {MOST_BYTES:,} bytes.")
        if "\0" in self.sql:
            raise self.error(None, "the SQL has a NUL character. Write it as chr(0).")
        try:
            parsed = json.loads(_call("json_serialize_sql", self.sql))
            if parsed["error"] and parsed["error_type"] == "parser":
                raise self.error(int(parsed.get("position", 0)), f"{parsed['error_message']}.")
            if parsed["error"] or len(parsed["statements"]) != 1:
                raise self.error(None, "only one SELECT statement can be used here.")
            root: Node = parsed["statements"][0]["node"]
            if _depth(root) <= MOST_DEPTH:
                return root
        except RecursionError:
            pass
        raise self.error(None, f"the SQL is nested more than {MOST_DEPTH} levels deep.")

    def error(self, place: Node | int | None, message: str) -> UsageError:
        if isinstance(place, dict):
            place = min((node.get("query_location", _NOWHERE) for node in walk(place)), default=_NOWHERE)
        if place is None or place == _NOWHERE:
            return UsageError(f"{self.name}: {message}")
        lines = self.sql.encode()[self.lead : place].decode(errors="ignore").split("\n")
        return UsageError(f"{self.name}:{len(lines)}:{len(lines[-1]) + 1}: {message}")

    def at(self, keyword: str) -> int | None:
        """Where a keyword first stands, for clauses that the parser gives no place."""
        tokens = re.finditer(rf"(?is)--[^\n]*|/\*.*?\*/|'[^']*'|\b({keyword})\b".encode(), self.sql.encode())
        return next((token.start() for token in tokens if token[1]), None)

    def engine_error(self, error: duckdb.Error) -> UsageError:
        """An error that DuckDB raised on this text, at the place that its message marks."""
        place = None
        if marked := re.search(r"\n(LINE (\d+): (?:\.\.\.)?)(.*?)(?:\.\.\.)?\n( *)\^", str(error)):
            lines = self.sql.split("\n")
            before, line = lines[: int(marked[2]) - 1], "".join(lines[int(marked[2]) - 1 : int(marked[2])])
            column = max(line.find(marked[3]), 0) + len(marked[4]) - len(marked[1])
            place = len("\n".join([*before, line[:column]]).encode())
        return self.error(place, cause(error))


def children(node: Node) -> Iterator[Node]:
    pending = list(node.values())
    for value in pending:
        if isinstance(value, dict):
            yield value
        elif isinstance(value, list):
            pending += value


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    for each in pending:
        yield each
        pending += children(each)


def _depth(node: Node) -> int:
    depth, level = 0, [node]
    while level:
        # Every call has an ORDER BY of its own beside its arguments, which is no level to the user.
        depth += any(each.get("type", "ORDER_MODIFIER") != "ORDER_MODIFIER" for each in level)
        level = [child for each in level for child in children(each)]
    return depth


def rewrite(value: Any, rule: Callable[[Node], Node | None]) -> Any:
    """A copy in which each outermost expression that the rule has an answer for is replaced."""
    if isinstance(value, list):
        return [rewrite(item, rule) for item in value]
    if not isinstance(value, dict):
        return value
    if "class" in value and (replacement := rule(value)) is not None:
        # Inside a call, an alias names the argument.
        return {**replacement, "alias": value["alias"]}
    return {key: rewrite(item, rule) for key, item in value.items()}


def shape(node: Node) -> str:
    """Equal for expressions that differ only in their place, their alias and the letter case of their types."""

    def bare(value: Any) -> Any:
        if isinstance(value, dict):
            skipped = (*_LOCATION, "qualified_name")
            return {k: v.lower() if k == "type_name" else bare(v) for k, v in value.items() if k not in skipped}
        return [bare(item) for item in value] if isinstance(value, list) else value

    return json.dumps(bare({**node, "alias": ""}))


def is_a(node: Node, kind: str) -> bool:
    return node.get("class") == kind


def function(node: Node) -> str | None:
    """The name of the function that the node calls."""
    return str(node["function_name"]).lower() if node.get("class") in ("FUNCTION", "WINDOW") else None


def is_system(name: str | None) -> bool:
    """Whether a function looks at or changes the engine, and not the data."""
    return bool(name and _SYSTEM.fullmatch(name))


def arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call["arguments"]]


def column(*names: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": list(names)}


@cache
def _template(sql: str) -> Node:
    return Text("", sql).select()


def fill(template: str, *values: Node) -> Node:
    """An expression with `$1`, `$2`, … replaced by other expressions."""

    def value(node: Node) -> Node | None:
        return values[int(node["identifier"]) - 1] if is_a(node, "PARAMETER") else None

    filled: Node = rewrite(_template(f"SELECT {template}")["select_list"][0], value)
    return filled


def _render(**clauses: Any) -> str:
    statement = {"node": {**_template("SELECT 1"), **clauses}, "named_param_map": []}
    return _call("json_deserialize_sql", json.dumps({"error": False, "statements": [statement]}))


def render(expression: Node) -> str:
    return _render(select_list=[{**expression, "alias": ""}]).removeprefix("SELECT ")


def render_from(table: Node) -> str:
    return _render(from_table=table).removeprefix("SELECT 1 FROM ")


def render_modifier(modifier: Node) -> str:
    return _render(modifiers=[modifier]).removeprefix("SELECT 1 ")
