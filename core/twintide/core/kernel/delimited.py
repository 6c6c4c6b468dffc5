"""Delimited text: its header, its quotes, and its fields as SQL."""

import csv
import re

from twintide.core.engine import literal
from twintide.core.project.spec import Source

DELIMITERS = ",\t;|"
_ONE_CHARACTER = "\ufdd0"
"""Stands for a longer delimiter. Unicode keeps it out of text."""


def _short(delimiter: str) -> str:
    return delimiter if len(delimiter) == 1 else _ONE_CHARACTER


def read_header(source: Source, line: str) -> tuple[str, list[str]]:
    """The delimiter and the names, in lower case. Unless it is declared, the delimiter is the one that finds most."""
    declared = {field.lower() for field in source.fields.values()}

    def names(delimiter: str) -> list[str]:
        short = _short(delimiter)
        try:
            row = next(csv.reader([line.strip("\ufeff\r\n").replace(delimiter, short)], delimiter=short))
            return [name.replace(short, delimiter).strip().lower() for name in row]
        except csv.Error, StopIteration:
            return []

    delimiter = max(
        [source.format.delimiter] if source.format.delimiter else [*DELIMITERS],
        key=lambda each: len(declared & set(names(each))),
    )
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


def _plainly_quoted(delimiter: str) -> str:
    """A case for the usual quoting, in which cutting at the quotes is several times as fast as capturing fields."""
    mark, escaped = literal(delimiter), re.escape(delimiter)
    field = rf'(?:"(?:[^"\x1f]|"")*"|[^"\x1f{escaped}]*)'
    # Every second piece is within quotes, and an empty one between two of those is a doubled quote.
    piece = f"""CASE WHEN n % 2 = 0 THEN x WHEN x = '' THEN '"' ELSE replace(x, {mark}, chr(31)) END"""
    pieces = f"""list_transform(string_split({mark} || text || {mark}, '"'), lambda x, n: {piece})"""
    usual = f"regexp_full_match(text, {literal(f'{field}(?:{escaped}{field})*')})"
    return f"WHEN {usual} THEN string_split(array_to_string({pieces}, ''), chr(31))[2:-2]"


def delimited(source: Source, header: str | None) -> tuple[list[str], str, str]:
    """The source's fields, the fault, and the rows that they are selected from."""
    declared = [field.lower() for field in source.fields.values()]
    delimiter, names = (source.format.delimiter or ",", declared) if header is None else read_header(source, header)
    short = _short(delimiter)
    field, _ = csv_field(short)
    mark, escaped, text = literal(short), re.escape(short), "text"
    unquoted = """CASE WHEN starts_with(ltrim(x, ' '), '"') THEN replace(trim(x, ' ')[2:-2], '""', '"') ELSE x END"""
    if short != delimiter:
        text, unquoted = (
            f"replace(text, {literal(delimiter)}, {mark})",
            f"replace({unquoted}, {mark}, {literal(delimiter)})",
        )
    each = f"regexp_extract_all({mark} || {text}, {literal(f'{escaped}({field})')}, 1)"
    quoted = f"list_transform({each}, lambda x: {unquoted})"
    parts = f"""(SELECT *, CASE WHEN NOT contains(text, '"') THEN string_split(text, {literal(delimiter)})
        {_plainly_quoted(delimiter) if short == delimiter != " " else ""}
        WHEN regexp_full_match({text}, {literal(f"{field}(?:{escaped}{field})*")}) THEN {quoted} END AS r FROM texts)"""
    fault = f"""CASE WHEN r IS NULL THEN 'a quoted field does not end where it should'
        WHEN len(r) > {len(names)} AND trim(array_to_string(r[{len(names) + 1}:], '')) != ''
        THEN 'the record has ' || len(r) || ' fields, and should have {len(names)}' END"""
    if twice := next((name for name in declared if header and names.count(name) > 1), None):
        fault = literal(f"the header names {twice} twice")
    elif not set(declared) & set(names):
        fault = literal("the header names none of the columns; correct them, or set header: false")
    fields = [f"r[{names.index(name) + 1}]" if name in names else "NULL::VARCHAR" for name in declared]
    if header and is_padded(header, delimiter):
        fields = [f"ltrim({field}, ' ')" for field in fields]
    return fields, fault, parts
