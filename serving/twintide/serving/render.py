"""Rows as JSON, CSV and plain text, made by the engine and not row by row."""

import json
from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import listed, literal
from twintide.serving.statements import select

_NUMBERS = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_floating)


def is_number(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _NUMBERS)


def _text(value: str, kind: pa.DataType) -> str:
    text = f"{value}::VARCHAR"
    if pa.types.is_timestamp(kind):
        return rf"regexp_replace(replace({text}, ' ', 'T'), '(:[\d.]+[+-]\d\d)$', '\1:00')"
    if pa.types.is_floating(kind):
        return f"replace(replace(replace({text}, 'inf', 'Infinity'), '-nan', 'nan'), 'nan', 'NaN')"
    if pa.types.is_decimal(kind) and kind.scale == kind.precision:
        return rf"regexp_replace({text}, '^(-?)\.', '\10.')"
    return f"CASE WHEN {value} IS NOT NULL THEN {_json(value, kind)} END" if pa.types.is_nested(kind) else text


def _json(value: str, kind: pa.DataType, depth: int = 0) -> str:
    item = f"item{depth}"
    if pa.types.is_map(kind):
        key = f"to_json({_text(f'{item}.key', kind.key_type)})::VARCHAR"
        entry = f"{key} || ': ' || {_json(f'{item}.value', kind.item_type, depth + 1)}"
        text = f"'{{' || array_to_string(list_transform(map_entries({value}), lambda {item}: {entry}), ', ') || '}}'"
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        each = _json(item, kind.value_type, depth + 1)
        text = f"'[' || array_to_string(list_transform({value}, lambda {item}: {each}), ', ') || ']'"
    elif pa.types.is_struct(kind):
        fields = [_json(f"struct_extract_at({value}, {n})", f.type, depth) for n, f in enumerate(kind, 1)]
        text = f"CASE WHEN {value} IS NOT NULL THEN {_object([field.name for field in kind], fields)} END"
    elif pa.types.is_nested(kind):
        text = f"to_json({value})::VARCHAR"
    elif pa.types.is_floating(kind):
        text = f"CASE WHEN isfinite({value}) THEN {value}::VARCHAR ELSE '\"' || {_text(value, kind)} || '\"' END"
    elif is_number(kind) or pa.types.is_boolean(kind):
        text = _text(value, kind)
    else:
        text = f"to_json({_text(value, kind)})::VARCHAR"
    return f"coalesce({text}, 'null')"


def _object(names: Sequence[str], values: Sequence[str]) -> str:
    labels = (literal(f"{', ' * bool(n)}{json.dumps(name, ensure_ascii=False)}: ") for n, name in enumerate(names))
    return f"""concat('{{', {listed(f"{label}, {value}" for label, value in zip(labels, values, strict=True))}, '}}')"""


def _numbered(rows: pa.Table) -> dict[str, pa.Table]:
    return {"result": rows.rename_columns([f"c{n}" for n in range(rows.num_columns)])}


def _select(
    rows: pa.Table, zone: str, each: Callable[[str, pa.DataType], str], whole: Callable[[Sequence[str]], str]
) -> pa.Table:
    columns = [each(f"c{n}", field.type) for n, field in enumerate(rows.schema)]
    return select(zone, f"SELECT {whole(columns)} FROM result", _numbered(rows))


def joined(lines: pa.ChunkedArray, separator: bytes) -> bytes:
    chunks = (chunk.cast(pa.binary()) for chunk in lines.chunks if len(chunk))
    whole = (pc.binary_join(pa.ListArray.from_arrays([0, len(chunk)], chunk), separator) for chunk in chunks)
    return separator.join(each[0].as_py() for each in whole)


def json_object(columns: Sequence[str], kinds: Sequence[pa.DataType]) -> str:
    """SQL for a row of `c0…` as an object. Numbers keep all their digits, and times carry the zone's offset."""
    names: list[str] = []
    for name in columns:
        names.append(next(each for n in range(len(names) + 1) if (each := f"{name}_{n}" if n else name) not in names))
    return _object(names, [_json(f"c{n}", kind) for n, kind in enumerate(kinds)])


def json_rows(rows: pa.Table, zone: str) -> bytes:
    sql = f"SELECT {json_object(rows.column_names, rows.schema.types)} FROM result"
    return b"[" + joined(select(zone, sql, _numbered(rows))[0], b", ") + b"]"


def text_rows(rows: pa.Table, zone: str) -> pa.Table:
    return _select(rows, zone, _text, listed)


def csv_rows(rows: pa.Table, zone: str, *, raw: bool = False) -> bytes:
    """NULL is an empty field, and empty text a quoted one. Unless `raw`, no text starts like a formula."""

    def field(value: str, kind: pa.DataType) -> str:
        text = _text(value, kind)
        if is_number(kind):
            return f"coalesce({text}, '')"
        if not raw:
            text = rf"regexp_replace({text}, '^([=+@\t\r-])', '''\1')"
        quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
        return rf"""coalesce(CASE WHEN regexp_matches({text}, '^$|[",;\t\r\n]') THEN {quoted} ELSE {text} END, '')"""

    header = pa.table([[name] for name in rows.column_names], names=rows.column_names)
    parts = (_select(part, zone, field, lambda fields: f"concat_ws(',', {listed(fields)})") for part in (header, rows))
    return b"".join(joined(part[0], b"\n") + b"\n" for part in parts if part.num_rows)
