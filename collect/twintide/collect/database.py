"""A table's new rows, by a column that rises."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from itertools import repeat
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import exc

from twintide.collect.disk import Position
from twintide.collect.groups import Group
from twintide.collect.job import Job
from twintide.collect.login import Login
from twintide.core.errors import suggest
from twintide.core.model import fingerprint
from twintide.core.project.collectors import Database

_PAGE_ROWS = 10_000
_READERS: dict[str, Callable[[str], object]] = {
    **{kind.__name__: kind for kind in (int, float, str, Decimal, UUID)},
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
}
_WRITERS = sa.text(
    "SELECT virtualtransaction FROM pg_locks WHERE relation = to_regclass(:name) AND mode = 'RowExclusiveLock' "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_as_json = partial(to_json, ensure_ascii=True, bytes_mode="hex", inf_nan_mode="strings", fallback=str)
Mark = dict[str, tuple[str, str]]
"""The last row that was taken: the type and text of its value in each column of the order."""


def follow(job: Job, settings: Database) -> None:
    if job.source.format.type != "json":
        raise job.fault("source", "a table's rows are sent as JSON. Give the source format: json.")
    login = Login(job, "database", settings)
    try:
        url = sa.make_url(login.url)
        engine = sa.create_engine(url.set(password=login.password or None), pool_pre_ping=True, hide_parameters=True)
    except ModuleNotFoundError as error:
        raise job.fault("database.url", f"its driver is missing. Install it: pip install {error.name}") from None
    except exc.ArgumentError, ValueError:
        raise job.fault("database.url", "write a SQLAlchemy URL, such as postgresql://USER@HOST/DATABASE.") from None

    def work() -> None:
        try:
            _Table(job, settings, engine).follow()
        except (exc.OperationalError, exc.InterfaceError) as error:
            raise login.outage(error.orig or error) from None
        except exc.DBAPIError as error:
            raise login.refusal(error.orig or error, "Check the table, and this user's right to read it.") from None

    try:
        job.persist(work)
    finally:
        engine.dispose()


class _Table:
    """Columns have no types here, so that a value goes back to the database just as it came."""

    def __init__(self, job: Job, settings: Database, engine: sa.Engine) -> None:
        self._job, self._settings, self._engine = job, settings, engine
        schema, _, name = settings.table.rpartition(".")
        self._table = sa.table(name, schema=schema or None)
        try:
            found = sa.Table(name, sa.MetaData(), schema=schema or None, autoload_with=engine, resolve_fks=False)
        except exc.NoSuchTableError:
            raise job.fault("database.table", f"the database has no table {settings.table}. Correct it.") from None
        self._names = [str(column.name) for column in found.columns]
        if not (identity := settings.id or [str(column.name) for column in found.primary_key]):
            raise job.fault("database", f"{name} has no primary key. Name the columns that tell rows apart in `id`.")
        self._order = {name: _column(name) for name in (settings.column, *identity)}
        for unknown in self._order.keys() - self._names:
            raise job.fault("database", f"{name} has no column {unknown}. {suggest(unknown, self._names)}")
        self._position = Position(job.state / "tables" / f"{fingerprint(settings.table)}.json", TypeAdapter(Mark))

    def follow(self) -> None:
        """A row can become visible after a higher one. So the top is noted, and reached only after a wait."""
        rising = self._order[self._settings.column]
        while True:
            top = self._rows(sa.select(sa.func.max(rising)).select_from(self._table))[0][0]
            if self._job.stop.wait(self._settings.settle) or not self._outlast_writers():
                return
            while top is not None and not self._job.stop.is_set() and self._take_page(rising <= top):
                pass
            if self._job.once:
                return

    def _outlast_writers(self) -> bool:
        """PostgreSQL tells which transactions have written to the table, so those are awaited to their end."""
        if self._engine.dialect.name != "postgresql":
            return True
        query = _WRITERS.bindparams(name=self._engine.dialect.identifier_preparer.format_table(self._table))
        writers = set(self._rows(query))
        while writers:
            if self._job.stop.wait(0.2):
                return False
            writers &= set(self._rows(query))
        return True

    def _take_page(self, settled: sa.ColumnElement[bool]) -> bool:
        query = sa.select(*map(_column, self._names)).select_from(self._table).where(settled, self._after_mark())
        rows = self._rows(query.order_by(*self._order.values()).limit(_PAGE_ROWS))
        if rows:
            mark = self._mark(dict(zip(self._names, rows[-1], strict=True)))
            objects = map(dict, map(zip, repeat(self._names), rows))
            self._job.deliver(Group.of(list(map(_as_json, objects))), self._settings.table)
            self._position.save(mark)
        return len(rows) == _PAGE_ROWS

    def _mark(self, row: dict[str, object]) -> Mark:
        for name in self._order:
            if type(row[name]).__name__ not in _READERS:
                fault = f"{name} holds a {type(row[name]).__name__}. Order rows by numbers, times or text, never NULL."
                raise self._job.fault("database", fault)
        return {name: (type(row[name]).__name__, str(row[name])) for name in self._order}

    def _after_mark(self) -> sa.ColumnElement[bool]:
        """Not every database can compare rows, so the comparison is spelt out."""
        if (mark := self._position.load()) is None:
            return sa.true()
        if list(mark) != list(self._order):
            way_out = f"Change it back, or delete {self._position.path} to collect from the start."
            raise self._job.fault("database", f"rows were collected in the order of {', '.join(mark)}. {way_out}")
        after: sa.ColumnElement[bool] = sa.false()
        for name, (kind, text) in reversed(mark.items()):
            column, value = self._order[name], _READERS[kind](text)
            after = sa.and_(column >= value, sa.or_(column > value, after))
        return after

    def _rows(self, query: sa.Executable) -> Sequence[sa.Row[Any]]:
        """Each in a transaction of its own, which sees the newest rows and isn't open while the sink is awaited."""
        with self._engine.connect() as connection:
            return connection.execute(query).all()


def _column(name: str) -> sa.ColumnClause[Any]:
    return sa.column(name)
