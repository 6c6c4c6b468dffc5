"""Drafting a source from a sample of its records."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from twintide.core.engine import INSTANT, Connection, connect, literal, quote, run
from twintide.core.errors import UsageError, suggest
from twintide.core.inputs.files import ProjectFiles, Stat
from twintide.core.inputs.landing import file_records
from twintide.core.inputs.packed import Unpacking
from twintide.core.inputs.sheets import load_sheet, plain_type
from twintide.core.kernel.casts import strict, timed
from twintide.core.kernel.hints import DAY_OR_MONTH, EPOCH_SPELLINGS
from twintide.core.project.formats import Format
from twintide.core.project.spec import Source, Time

_SAMPLE_BYTES, _SAMPLE_RECORDS = 1 << 20, 2000
_MOST_LEVELS, _MOST_COLUMNS = 4, 200
_SIGNS = {
    "parquet": rb"PAR1",
    "avro": rb"Obj\x01",
    "json": rb"(\xef\xbb\xbf)?\s*(\{|\[\s*\{)",
    "access_log": rb"(?m)(?s:.{0,4096})^\S+ \S+ .+ \[\d\d/\w{3}/\d{4}(:\d\d){3} [+-]\d{4}\] \"",
}
_TIMELY = re.compile(r"(?i)time|date|stamp|epoch|(^|_)(ts|at|t)$")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def draft_source(path: Path, encoding: str, time: str | None, time_format: str | None) -> dict[str, Any]:
    """A source's `format`, `columns` and `time`."""
    encoding = Format(type="csv", encoding=encoding).encoding
    time_format = Time(column="t", format=time_format).format
    head = _head(path)
    kind = next((kind for kind, sign in _SIGNS.items() if re.match(sign, head)), "csv")
    form = kind if encoding == "utf-8" else {"type": kind, "encoding": encoding}
    if kind == "access_log":
        return {"format": form}
    with connect("UTC", files=True) as db:
        if kind == "csv":
            fields = {name: name for name in _load_rows(db, path, head, encoding)}
        else:
            fields = _load_objects(db, path, form, encoding)
        types = {name: _type(db, name, str(path)) for name in fields}
        if time is not None and time not in types:
            raise UsageError(f"{path} has no column {time}. {suggest(time, types)}")
        time, time_format = (time, time_format) if time and time_format else _time(db, path, types, time, time_format)
    types[time] = "timestamp"
    columns = {
        name: kind if fields[name] == name else {"type": kind, "field": fields[name]} for name, kind in types.items()
    }
    return {
        "format": form,
        "columns": columns,
        "time": {"column": time, "format": time_format} if time_format else time,
    }


def _head(path: Path) -> bytes:
    with closing(Unpacking(ProjectFiles(Path()))) as files:
        for name in files.expand({str(path): Stat(0, 0)}):
            with files.open(name) as file:
                file.seek(0)
                if (head := file.read(_SAMPLE_BYTES)).strip():
                    return head
    raise UsageError(f"{path} is empty. Give a file with some records.")


def _load_rows(db: Connection, path: Path, head: bytes, encoding: str) -> list[str]:
    lines = head.splitlines(keepends=True)
    whole = lines if len(head) < _SAMPLE_BYTES else lines[:-1]
    while whole and len(head) == _SAMPLE_BYTES and b"".join(whole).count(b'"') % 2 and len(whole) > len(lines) - 50:
        whole.pop()
    try:
        text = b"".join(whole).decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: byte {error.start} isn't {encoding}. Name the encoding with --encoding.") from None
    with TemporaryDirectory() as folder:
        Path(folder, "sample").write_text(re.sub(r"\r+\n?", "\n", text), encoding="utf-8")
        load_sheet(db, Path(folder, "sample"), str(path), ())
    return list(db.table("raw").columns)


def _load_objects(db: Connection, path: Path, form: object, encoding: str) -> dict[str, str]:
    """Fill the table `raw` with a column for each value that isn't an object, and give the columns' paths."""
    bare = Source.model_validate({"files": "*", "format": form, "columns": {"t": "timestamp"}, "time": "t"})
    records = next((table for table in file_records(path, bare) if len(table)), pa.table({"value": []}))
    values = records["value"][:_SAMPLE_RECORDS].to_pylist()
    found: defaultdict[tuple[str, ...], list[str | None]] = defaultdict(lambda: [None] * len(values))
    for n, value in enumerate(values):
        with suppress(ValueError, RecursionError):
            for keys, text in _leaves(json.loads(value.decode(encoding), parse_float=str), ()):
                if keys and (keys in found or len(found) < _MOST_COLUMNS):
                    found[keys][n] = text
    if not found:
        raise UsageError(f"{path} has no JSON object in {encoding}. Write one on each line, or all in one array.")
    names: dict[str, tuple[str, ...]] = {}
    for keys in found:
        name = "_".join(keys).lstrip("_") or "field"
        while name.lower() in map(str.lower, names):
            name += "_"
        names[name] = keys
    db.from_arrow(pa.table({name: pa.array(found[keys], pa.string()) for name, keys in names.items()})).create("raw")
    return {
        name: name if keys == (name,) else ".".join(key if key.isidentifier() else f'"{key}"' for key in keys)
        for name, keys in names.items()
    }


def _leaves(value: object, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, dict) and len(keys) < _MOST_LEVELS:
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key)) if key and '"' not in key else ()
    elif value is not None:
        yield keys, value if isinstance(value, str) else json.dumps(value)


def _all(db: Connection, column: str, test: str) -> bool:
    values = f"SELECT {quote(column)} AS v FROM raw WHERE v IS NOT NULL"
    return bool(run(db, f"SELECT bool_and(coalesce({test}, false)) FROM ({values})")[0][0].as_py())


def _type(db: Connection, column: str, place: str) -> str:
    if _all(db, column, f"contains(v, ':') AND ({strict('v', INSTANT)}) IS NOT NULL"):
        return "timestamp"
    if _all(db, column, "lower(v) IN ('true', 'false')"):
        return "boolean"
    if _all(db, column, f"regexp_full_match(v, {literal(DAY_OR_MONTH)})"):
        return "varchar"
    kind = plain_type(db, "raw", column, place).lower()
    # Sums of doubles differ in their last digits from run to run.
    return (
        "decimal(18,2)" if kind == "double" and _all(db, column, r"regexp_full_match(v, '-?\d+(\.\d\d?)?')") else kind
    )


def _time(
    db: Connection, path: Path, types: dict[str, str], given: str | None, form: str | None
) -> tuple[str, str | None]:
    """The likeliest column, and its format."""
    ranked = sorted(types, key=lambda name: (types[name] != "timestamp", not _TIMELY.search(name)))
    for name in [given] if given else ranked:
        if form:
            forms = [form]
        elif types[name] in ("timestamp", "date"):
            return name, None
        elif _all(db, name, f"regexp_full_match(v, {literal(DAY_OR_MONTH)})"):
            days = [mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))]
            forms = [day + clock for day in days for clock in _CLOCKS]
        else:
            forms = list(EPOCH_SPELLINGS) if given or _TIMELY.search(name) else []
        fitting = [each for each in forms if _all(db, name, f"year({timed('v', each)}) BETWEEN 1900 AND 2100")]
        if len(fitting) > 1:
            choices = " or ".join(f"--time-format '{each}'" for each in fitting)
            raise UsageError(f"{path}: {name} can be read in two ways. Say which is right, with {choices}.")
        if fitting:
            return name, fitting[0]
    raise UsageError(f"{path}: no column is plainly a time. Give --time COLUMN, and --time-format with its pattern.")
