"""Compiling a whole project: its parsers, its reference tables and its views."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from twintide.core.compiler.clauses import aggregated
from twintide.core.compiler.refusals import refuse_expressions
from twintide.core.compiler.view import compile_view
from twintide.core.engine import Connection, cause, cursor, listed, quote, run, showing
from twintide.core.errors import UsageError
from twintide.core.inputs.tables import digest, read_table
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
            check_time(db, name, source)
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


def check_time(db: Connection, name: str, source: Source) -> None:
    place = f"{PROJECT_FILE}: sources.{name}.time"
    if source.time.sql:
        text = Text(f"{place}.sql", f"SELECT {source.time.sql}", lead=len("SELECT "))
        select = text.select()
        refuse_expressions(text, select, {each.lower() for each in source.columns})
        if len(select["select_list"]) > 1 or aggregated(select):
            raise text.error(None, "write one expression over the record's columns.")
    try:
        if source.time.sql:
            empty = listed(f"NULL::{kind} AS {quote(each)}" for each, kind in source.columns.items())
            kind = run(db, f"SELECT ({source.time.sql}\n) FROM (SELECT {empty}) LIMIT 0").schema[0].type
            if not (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_string(kind)):
                raise UsageError(f"{place}.sql: this gives {kind}, and not a time. Try to_timestamp(seconds).")
        Parser(db, source).check()
    except duckdb.Error as error:
        raise UsageError(f"{place}: {cause(error)}") from None
