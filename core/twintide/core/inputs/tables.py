"""Reading a reference table from its CSV, JSON or Parquet files."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from twintide.core.engine import INSTANT, Connection, cause, connect, describe, listed, literal, quote
from twintide.core.errors import UsageError, suggest
from twintide.core.kernel.casts import strict
from twintide.core.project.folder import PROJECT_FILE, matching_files
from twintide.core.project.spec import Table

MOST_BYTES = 512 << 20
# Without booleans and times, a country NO or a code 12:30 stays text; and a day can't be mistaken for a month.
_CSV = (
    "header = true, sample_size = -1, dateformat = '%Y-%m-%d', auto_type_candidates = [BIGINT, DOUBLE, DATE, VARCHAR]"
)


def read_table(root: Path, name: str, table: Table, zone: str) -> pa.Table:
    """The distinct rows, in a fixed order."""
    place = f"{PROJECT_FILE}: tables.{name}"
    files = matching_files(root, table.files)
    if not files:
        raise UsageError(f"{place}: no file matches {listed(table.files)}.")
    if sum((root / file).stat().st_size for file in files) > MOST_BYTES:
        raise UsageError(f"{place}: its files are over {MOST_BYTES >> 20} MB, and each task holds a whole table.")
    with connect(zone, files=True) as db, TemporaryDirectory() as scratch:
        parts = []
        for n, file in enumerate(files):
            try:
                reader = _reader(db, root / file, Path(scratch, f"{n}{Path(file).suffix}"), table)
                db.execute(f"CREATE TABLE part{n} AS {_typed(db, reader, table, file)}")
            except (duckdb.Error, UnicodeDecodeError) as error:
                raise UsageError(f"{file}: this can't be read as the table {name}. {cause(error)}") from None
            parts.append(f"FROM part{n}")
        db.execute(f"CREATE TABLE whole AS SELECT DISTINCT * FROM ({' UNION ALL BY NAME '.join(parts)}) ORDER BY ALL")
        _require_unique(db, table, place)
        return db.sql("FROM whole").to_arrow_table().combine_chunks()


def digest(rows: pa.Table) -> str:
    """Depends on the names, types and values alone, and not on how Arrow lays them out."""
    with connect("UTC") as db:
        db.register("whole", rows)
        values = db.sql("SELECT count(*), bit_xor(md5_number(whole::VARCHAR)) FROM whole").fetchall()
        return hashlib.sha256(repr((describe(db, "FROM whole"), values)).encode()).hexdigest()[:16]


def _reader(db: Connection, path: Path, copy: Path, table: Table) -> str:
    """DuckDB reads a copy under a plain name, since it would take brackets and stars in a name for a glob."""
    if path.suffix.lower() == ".parquet":
        copy.symlink_to(path)
        return f"read_parquet({literal(str(copy))})"
    text = path.read_text(encoding=table.encoding).removeprefix("\ufeff")
    copy.write_text(text, encoding="utf-8")
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return f"read_json({literal(str(copy))}, sample_size = -1)"
    reader = f"read_csv({literal(str(copy))}, {_CSV}"
    declared = {name.lower() for name in table.columns}
    as_text = [name for name in db.sql(f"FROM {reader})").columns if name.lower() in declared]
    return (
        f"{reader}, types = {{{listed(f'{quote(name)}: VARCHAR' for name in as_text)}}})" if as_text else f"{reader})"
    )


def _typed(db: Connection, reader: str, table: Table, file: str) -> str:
    found = dict(describe(db, f"FROM {reader}"))
    spelt = {name.lower(): name for name in (*table.columns, *table.key)}
    for name in spelt.keys() - map(str.lower, found):
        raise UsageError(f"{file}: there is no column {spelt[name]}. {suggest(spelt[name], found)}")
    declared = {name.lower(): kind for name, kind in table.columns.items()}
    columns = []
    for name, kind in found.items():
        value = f"{quote(name)}::{INSTANT}" if kind == "TIMESTAMP" else quote(name)
        if wanted := declared.get(name.lower()):
            text = f"{quote(name)}::VARCHAR"
            fault = f"error({literal(name)} || ': ' || {text} || {literal(f' is not a {wanted}.')})"
            value = f"CASE WHEN {text} IS NOT NULL THEN coalesce({strict(text, wanted)}, {fault}) END"
        columns.append(f"{value} AS {quote(spelt.get(name.lower(), name))}")
    filled = " OR ".join(f"{quote(name)} IS NOT NULL" for name in found)
    return f"SELECT {listed(columns)} FROM {reader} WHERE {filled}"


def _require_unique(db: Connection, table: Table, place: str) -> None:
    if not table.key:
        return
    keys = listed(map(quote, table.key))
    named = " AND ".join(f"{quote(name)} IS NOT NULL" for name in table.key)
    repeated = (
        f"SELECT COLUMNS(*)::VARCHAR FROM (SELECT {keys} FROM whole WHERE {named} GROUP BY ALL HAVING count(*) > 1)"
    )
    for values in db.sql(f"{repeated} ORDER BY ALL LIMIT 1").fetchall():
        key = listed(f"{name} = {value}" for name, value in zip(table.key, values, strict=True))
        raise UsageError(f"{place}: {listed(table.files)} has different rows for {key}. Keep one row for each key.")
