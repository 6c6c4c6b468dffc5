"""Reading a reference table from its CSV, JSON or Parquet files."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from twintide.core.engine import INSTANT, Connection, cause, connect, describe, listed, literal, quote
from twintide.core.errors import UsageError, suggest
from twintide.core.inputs.sheets import load_sheet, plain_type
from twintide.core.kernel.casts import strict
from twintide.core.project.folder import PROJECT_FILE, matching_files
from twintide.core.project.spec import Table

MOST_BYTES = 512 << 20
_JSON = (".json", ".jsonl", ".ndjson")


def read_table(root: Path, name: str, table: Table, zone: str) -> pa.Table:
    """The distinct rows, in a fixed order."""
    place = f"{PROJECT_FILE}: tables.{name}"
    files = matching_files(root, table.files)
    if not files:
        raise UsageError(f"{place}: no file matches {listed(table.files)}.")
    if sum((root / file).stat().st_size for file in files) > MOST_BYTES:
        raise UsageError(f"{place}: its files are over {MOST_BYTES >> 20} MB, and each task holds a whole table.")
    with connect(zone, files=True) as db, TemporaryDirectory() as scratch:
        untyped: set[str] = set()
        for n, file in enumerate(files):
            try:
                untyped |= _load(db, root, file, Path(scratch, str(n)), table)
                db.execute(f"CREATE TABLE part{n} AS {_declared(db, table, file)}; DROP TABLE raw")
            except UnicodeDecodeError as error:
                way_out = f"Save the file as UTF-8, or set tables.{name}.encoding."
                raise UsageError(f"{file}: byte {error.start} isn't {table.encoding}. {way_out}") from None
            except duckdb.Error as error:
                why = cause(error).replace(str(Path(scratch, str(n))), file)
                raise UsageError(f"{file}: this can't be read as the table {name}. {why}") from None
        db.execute(f"CREATE VIEW parts AS {' UNION ALL BY NAME '.join(f'FROM part{n}' for n in range(len(files)))}")
        untyped -= {column.lower() for column in table.columns}
        columns = (
            f"{quote(column)}::{plain_type(db, 'parts', column, place) if column.lower() in untyped else kind}"
            f" AS {quote(column)}"
            for column, kind in describe(db, "FROM parts")
        )
        db.execute(f"CREATE TABLE whole AS FROM (SELECT DISTINCT {listed(columns)} FROM parts) ORDER BY ALL")
        _require_unique(db, table, place)
        return db.sql("FROM whole").to_arrow_table().combine_chunks()


def digest(rows: pa.Table) -> str:
    """Depends on the names, types and values alone, and not on how Arrow lays them out."""
    with connect("UTC") as db:
        db.register("__whole", rows)
        values = db.sql("SELECT count(*), bit_xor(md5_number(__whole::VARCHAR)) FROM __whole").fetchall()
        return hashlib.sha256(repr((describe(db, "FROM __whole"), values)).encode()).hexdigest()[:16]


def _load(db: Connection, root: Path, file: str, copy: Path, table: Table) -> set[str]:
    """Fill the table `raw`, and name in lower case the columns that the format gives no type.

    DuckDB reads a copy under a plain name, since it would take brackets and stars in a name for a glob.
    """
    path, name = root / file, literal(str(copy))
    if path.suffix.lower() == ".parquet":
        copy.symlink_to(path)
        db.execute(f"CREATE TABLE raw AS FROM read_parquet({name})")
        return set()
    copy.write_text(path.read_text(encoding=table.encoding).removeprefix("\ufeff"), encoding="utf-8", newline="\n")
    if path.suffix.lower() not in _JSON:
        load_sheet(db, copy, file, {*table.key, *table.columns})
        return {column.lower() for column in db.table("raw").columns}
    # DuckDB would guess which is the day in 01-02-2024, and drop the offset of a time.
    found = dict(describe(db, f"FROM read_json({name}, sample_size = -1)"))
    guessed = {column for column, kind in found.items() if kind.startswith(("DATE", "TIME", "UUID", "JSON", "HUGEINT"))}
    types = listed(f"{quote(each)}: {literal('VARCHAR' if each in guessed else kind)}" for each, kind in found.items())
    db.execute(f"CREATE TABLE raw AS FROM read_json({name}, columns = {{{types}}})")
    return {column.lower() for column in guessed}


def _declared(db: Connection, table: Table, file: str) -> str:
    """A query for `raw`, with the names and types that the project gives its columns."""
    found = dict(describe(db, "FROM raw"))
    spelt = {name.lower(): name for name in (*table.columns, *table.key)}
    for name in sorted(spelt.keys() - map(str.lower, found)):
        raise UsageError(f"{file}: there is no column {spelt[name]}. {suggest(spelt[name], found)}")
    declared = {name.lower(): kind for name, kind in table.columns.items()}
    columns = []
    for name, kind in found.items():
        value = f"{quote(name)}::{INSTANT}" if kind.startswith("TIMESTAMP") else quote(name)
        if wanted := declared.get(name.lower()):
            text = f"{quote(name)}::VARCHAR"
            fault = (
                f"error({literal(name)} || ': ' || to_json({text}) || {literal(f' is not a valid {wanted.lower()}.')})"
            )
            value = f"CASE WHEN {text} IS NOT NULL THEN coalesce({strict(text, wanted)}, {fault}) END"
        columns.append(f"{value} AS {quote(spelt.get(name.lower(), name))}")
    filled = " OR ".join(f"{quote(name)} IS NOT NULL" for name in found)
    return f"SELECT {listed(columns)} FROM raw WHERE {filled}"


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
