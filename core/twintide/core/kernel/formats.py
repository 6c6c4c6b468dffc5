"""How each format finds a source's fields in a record's text, as SQL.

A layout adds to `texts` the columns `f0…`, one for each of the source's fields, and `fault`: why the record has none.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from twintide.core.engine import listed, literal
from twintide.core.kernel.delimited import delimited
from twintide.core.kernel.logs import access_log, regex
from twintide.core.project.spec import Source


@dataclass(frozen=True)
class Layout:
    sql: str
    """A query over `texts`."""
    exact: dict[int, str]
    """For fields whose text can lose digits, a form that keeps them."""


def layout(source: Source, header: str | None, *, trusting: bool = False) -> Layout:
    """A `trusting` layout is faster, and raises on a record that is broken."""
    form = source.format
    if form.is_json:
        return _json(source, trusting=trusting)
    if form.type == "csv":
        fields, fault, origin = delimited(source, header if form.header else None)
    else:
        fields, fault, origin = regex(source) if form.type == "regex" else access_log(source)
    return Layout(_select(fields, ("", *(form.nulls or ())), fault, origin), {})


def _select(fields: Sequence[str], nulls: Sequence[str], fault: str, origin: str) -> str:
    if nulls:
        fields = [f"CASE WHEN {field} NOT IN ({listed(map(literal, nulls))}) THEN {field} END" for field in fields]
    return f"SELECT *, {listed(f'{field} AS f{n}' for n, field in enumerate(fields))}, {fault} AS fault FROM {origin}"


def _json(source: Source, *, trusting: bool) -> Layout:
    paths = {name: f"$.{field}" for name, field in source.fields.items() if source.columns[name].field}
    single = [path for path in paths.values() if "[*]" not in path]
    structure = literal(
        json.dumps(dict.fromkeys([name for name in source.fields if name not in paths] or ["_"], "VARCHAR"))
    )
    # Checking first costs a fifth of the parse; catching errors would cost six parses once any record is broken.
    valid = "text" if trusting else "CASE WHEN json_valid(text) THEN text END"
    nested = f", json_extract_string({valid}, [{listed(map(literal, single))}]) AS p" if single else ""
    parsed = f"(SELECT *, json_transform({valid}, {structure}) AS r{nested} FROM texts)"
    fault = """CASE WHEN r IS NULL THEN 'the record is not valid JSON; write one whole object on each line'
        WHEN NOT starts_with(text, '{') AND json_type(text) != 'OBJECT' THEN 'the record is not a JSON object' END"""
    fields, exact = [], {}
    for n, name in enumerate(source.fields):
        if name not in paths:
            fields.append(f"struct_extract(r, {literal(name)})")
        elif (path := paths[name]) in single:
            fields.append(f"p[{single.index(path) + 1}]")
        else:
            fields.append(f"to_json(json_extract({valid}, {literal(path)}))::VARCHAR")
        last = re.findall(r'"[^"]+"|[^."\[\]]+', paths[name])[-1].strip('"') if name in paths else name
        # The JSON reader passes a number with a point through a double, so its digits are read again from the text.
        key = f"{re.escape(json.dumps(last, ensure_ascii=False))}|{re.escape(json.dumps(last))}"
        before = r"[\[,]" if paths.get(name, "").endswith("]") else rf"(?:{key})\s*:"
        pattern = literal(rf"{before}\s*(-?\d[\d.eE+-]*)")
        same = f"lambda x: try_cast(x AS DOUBLE) = try_cast(f{n} AS DOUBLE)"
        exact[n] = f"coalesce(list_filter(regexp_extract_all(text, {pattern}, 1), {same})[1], f{n})"
    return Layout(_select(fields, source.format.nulls or (), fault, parsed), exact)
