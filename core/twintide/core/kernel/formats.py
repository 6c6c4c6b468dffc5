"""How each format finds a source's fields in a record's text, as SQL.

A layout selects from `text` the columns `f0…`, one for each declared column, and `fault`: why the record has no fields.
"""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from twintide.core.engine import listed, literal
from twintide.core.project.spec import Source

DELIMITERS = ",\t;|"


@dataclass(frozen=True)
class Layout:
    sql: str
    """A query over `texts`."""
    exact: dict[int, str]
    """For fields whose text can lose digits, a form that keeps them."""


def layout(source: Source, header: str | None, *, trusting: bool = False) -> Layout:
    """A `trusting` layout is faster, and raises on a record that is broken."""
    if source.format.type == "json":
        return _json(source, trusting=trusting)
    return _csv(source, header if source.format.header else None)


def _select(fields: Sequence[str], nulls: Sequence[str], fault: str, origin: str) -> str:
    if nulls:
        fields = [f"CASE WHEN {field} NOT IN ({listed(map(literal, nulls))}) THEN {field} END" for field in fields]
    return (
        f"SELECT text, {listed(f'{field} AS f{n}' for n, field in enumerate(fields))}, {fault} AS fault FROM {origin}"
    )


def _json(source: Source, *, trusting: bool) -> Layout:
    structure = literal(json.dumps(dict.fromkeys(source.columns, "VARCHAR")))
    # Checking first costs a fifth of the parse; catching errors would cost six parses once any record is broken.
    valid = "text" if trusting else "CASE WHEN json_valid(text) THEN text END"
    parsed = f"(SELECT text, json_transform({valid}, {structure}) AS r FROM texts)"
    fault = """CASE WHEN r IS NULL THEN 'the record is not valid JSON; write one whole object on each line'
        WHEN NOT starts_with(text, '{') AND json_type(text) != 'OBJECT' THEN 'the record is not a JSON object' END"""
    fields = [f"struct_extract(r, {literal(name)})" for name in source.columns]
    exact = {}
    for n, name in enumerate(source.columns):
        # The JSON reader passes a number with a point through a double, so its digits are read again from the text.
        key = f"{re.escape(json.dumps(name, ensure_ascii=False))}|{re.escape(json.dumps(name))}"
        pattern = literal(rf"(?:{key})\s*:\s*(-?\d[\d.eE+-]*)")
        same = f"lambda x: try_cast(x AS DOUBLE) = try_cast(f{n} AS DOUBLE)"
        exact[n] = f"coalesce(list_filter(regexp_extract_all(text, {pattern}, 1), {same})[1], f{n})"
    return Layout(_select(fields, source.format.nulls or (), fault, parsed), exact)


def read_header(source: Source, line: str) -> tuple[str, list[str]]:
    """The delimiter and the names, in lower case. Unless it is declared, the delimiter is the one that finds most."""
    declared = {name.lower() for name in source.columns}

    def names(delimiter: str) -> list[str]:
        try:
            return [name.strip().lower() for name in next(csv.reader([line.strip("\ufeff\r\n")], delimiter=delimiter))]
        except csv.Error, StopIteration:
            return []

    delimiter = max(source.format.delimiter or DELIMITERS, key=lambda each: len(declared & set(names(each))))
    return delimiter, names(delimiter)


def is_padded(header: str, delimiter: str) -> bool:
    """Whether a space follows every delimiter of the header, and so is no part of the values either."""
    names = [name for name in header.split(delimiter)[1:] if name.strip()]
    return bool(names) and all(name.startswith(" ") for name in names)


def csv_field(delimiter: str) -> tuple[str, str]:
    """Patterns for a field, and for one whose quotes are still open. A quote inside a bare field is plain text."""
    escaped = re.escape(delimiter)
    space = "" if delimiter == " " else " *"
    opened = f'{space}"(?:[^"]|"")*'
    return f'(?:{opened}"{space}|{space}(?:[^" {escaped}][^{escaped}]*)?)', opened


def _csv(source: Source, header: str | None) -> Layout:
    declared = [name.lower() for name in source.columns]
    delimiter, names = (source.format.delimiter or ",", declared) if header is None else read_header(source, header)
    field, _ = csv_field(delimiter)
    mark, escaped = literal(delimiter), re.escape(delimiter)
    unquoted = """CASE WHEN starts_with(ltrim(x, ' '), '"') THEN replace(trim(x, ' ')[2:-2], '""', '"') ELSE x END"""
    quoted = (
        f"list_transform(regexp_extract_all({mark} || text, {literal(f'{escaped}({field})')}, 1), lambda x: {unquoted})"
    )
    parts = f"""(SELECT text, CASE WHEN NOT contains(text, '"') THEN string_split(text, {mark})
        WHEN regexp_full_match(text, {literal(f"{field}(?:{escaped}{field})*")}) THEN {quoted} END AS r FROM texts)"""
    fault = f"""CASE WHEN r IS NULL THEN 'a quoted field does not end where it should'
        WHEN len(r) > {len(names)} AND trim(array_to_string(r[{len(names) + 1}:], '')) != ''
        THEN 'the record has ' || len(r) || ' fields, and should have {len(names)}' END"""
    if twice := next((name for name in declared if names.count(name) > 1), None):
        fault = literal(f"the header names {twice} twice")
    elif not set(declared) & set(names):
        fault = literal("the header names none of the columns; correct them, or set header: false")
    fields = [f"r[{names.index(name) + 1}]" if name in names else "NULL::VARCHAR" for name in declared]
    if header and is_padded(header, delimiter):
        fields = [f"ltrim({field}, ' ')" for field in fields]
    return Layout(_select(fields, ("", *(source.format.nulls or ())), fault, parts), {})
