"""Compiling a whole project: its parsers, its reference tables and its views."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from twintide.core.compiler.clauses import aggregated
from twintide.core.compiler.refusals import refuse_expressions
from twintide.core.compiler.view import compile_view
from twintide.core.engine import Connection, cause, cursor, listed, literal, quote, run, showing
from twintide.core.errors import UsageError
from twintide.core.inputs.tables import digest, read_table
from twintide.core.kernel.casts import timed
from twintide.core.kernel.decoders import decoder_of
from twintide.core.kernel.parser import Parser
from twintide.core.plan import Plan
from twintide.core.project.folder import PROJECT_FILE, Project
from twintide.core.project.spec import Source, Table, ViewSettings
from twintide.core.state.definitions import Definitions, StoredTable
from twintide.core.syntax import Text


@dataclass(frozen=True)
class Compiled:
    definitions: Definitions
    """Its tables have no keys until they are stored."""
    tables: dict[str, pa.Table]


def compile_project(project: Project) -> Compiled:
    spec = project.spec
    return compile_all(project.root, spec.timezone, spec.sources, spec.tables, project.views(), spec.views)


def with_current_tables(root: Path, applied: Definitions) -> Compiled:
    """The applied definitions, with the reference tables as their files are now."""
    tables = {name: table.spec for name, table in applied.tables.items()}
    views = {name: plan.sql for name, plan in applied.views.items()}
    return compile_all(root, applied.zone, applied.sources, tables, views, applied.settings)


def compile_all(
    root: Path,
    zone: str,
    sources: Mapping[str, Source],
    tables: Mapping[str, Table],
    views: Mapping[str, str],
    settings: Mapping[str, ViewSettings],
) -> Compiled:
    rows = {name: read_table(root, name, table, zone) for name, table in tables.items()}
    columns = {name: table.column_names for name, table in rows.items()}
    with cursor(zone, threads=1) as db:
        for name, source in sources.items():
            check_source(db, name, source)
            db.execute(f"CREATE TEMP TABLE {quote(name)} ({_declarations(source.event_columns)})")
            columns[name] = list(source.event_columns)
        for name, table in rows.items():
            with showing(db, __table=table.slice(0, 0)):
                db.execute(f"CREATE TEMP TABLE {quote(name)} AS FROM __table")
        plans: dict[str, Plan] = {}
        for name, sql in views.items():
            own = settings.get(name, ViewSettings())
            plans[name] = compile_view(db, name, sql, sources, columns, own.lookup)
            for number, check in enumerate(own.checks):
                if fault := check.unknown_column([column.name for column in plans[name].columns]):
                    raise UsageError(f"{PROJECT_FILE}: views.{name}.checks.{number}: {fault}")
    stored = {name: StoredTable(spec=tables[name], digest=digest(table), rows="") for name, table in rows.items()}
    definitions = Definitions(zone=zone, sources=dict(sources), tables=stored, views=plans, settings=dict(settings))
    return Compiled(definitions, rows)


def _declarations(columns: Mapping[str, str]) -> str:
    return listed(f"{quote(name)} {kind}" for name, kind in columns.items())


def check_source(db: Connection, name: str, source: Source) -> None:
    place = f"{PROJECT_FILE}: sources.{name}"
    for key in ("pattern", "start"):
        with _blaming(f"{place}.format.{key}", "Patterns are in RE2's syntax, without look-around or back-references."):
            run(db, f"SELECT regexp_matches('', {literal(getattr(source.format, key) or '')})")
    try:
        decoder_of(source.format)
    except Exception as error:
        file = source.format.decoder or source.format.schema_file
        raise UsageError(f"{file}: this can't be loaded: {type(error).__name__}: {error}.") from None
    known = {each: column.type for each, column in source.columns.items() if not column.sql}
    for each, column in source.columns.items():
        if column.sql:
            _type_of(db, f"{place}.columns.{each}", column.sql, known)
            known[each] = column.type
        elif column.format:
            with _blaming(f"{place}.columns.{each}.format"):
                run(db, f"SELECT {timed('text', column.format)} FROM (SELECT '0' AS text)")
    if source.time.sql:
        kind = _type_of(db, f"{place}.time", source.time.sql, known)
        if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_string(kind)):
            raise UsageError(f"{place}.time.sql: this gives {kind}, and not a time. Try to_timestamp(seconds).")
    with _blaming(f"{place}.time" if source.time.format or source.time.sql else place):
        Parser(db, source).check()


def _type_of(db: Connection, place: str, sql: str, columns: Mapping[str, str]) -> pa.DataType:
    text = Text(f"{place}.sql", f"SELECT {sql}", lead=len("SELECT "))
    select = text.select()
    refuse_expressions(text, select, {each.lower() for each in columns})
    if len(select["select_list"]) > 1 or aggregated(select):
        raise text.error(None, "write one expression over the record's columns.")
    empty = listed(f"NULL::{kind} AS {quote(each)}" for each, kind in columns.items())
    with _blaming(place):
        return run(db, f"SELECT ({sql}\n) FROM (SELECT {empty}) LIMIT 0").schema[0].type


@contextmanager
def _blaming(place: str, way_out: str = "") -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise UsageError(f"{place}: {cause(error)} {way_out}".rstrip()) from None
