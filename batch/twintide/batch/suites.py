"""The checks of one source or view, and the columns that they are shown."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from twintide.core.engine import INSTANT, NUMBER, connect, listed, quote, run
from twintide.core.project.spec import Check
from twintide.core.state.definitions import Definitions

_NEAREST = {
    **dict.fromkeys(["UTINYINT", "USMALLINT", "UINTEGER"], "BIGINT"),
    **dict.fromkeys(["UBIGINT", "HUGEINT", "UHUGEINT"], "DECIMAL(38,0)"),
    "TIMESTAMP": INSTANT,
}


@dataclass(frozen=True)
class Suite:
    subject: str
    place: str
    """Where the project file has the checks."""
    checks: tuple[Check, ...]
    columns: Mapping[str, str]
    zone: str

    @cached_property
    def shown(self) -> dict[str, str]:
        """Only the columns that the checks mention travel to Spark, each in a type that it has."""
        words = str([check.arguments for check in self.checks])
        whole = any(check.expect.startswith("table_column") for check in self.checks)
        names = [name for name in self.columns if whole or repr(name)[1:-1] in words] or [next(iter(self.columns))]
        return {name: _for_spark(self.columns[name]) for name in names}

    @property
    def select(self) -> str:
        return listed(f"{quote(name)}::{kind} AS {quote(name)}" for name, kind in self.shown.items())

    def schema(self) -> pa.Schema:
        with connect("UTC", threads=1) as db:
            return run(
                db, f"SELECT {listed(f'NULL::{kind} AS {quote(name)}' for name, kind in self.shown.items())}"
            ).schema


def _for_spark(kind: str) -> str:
    return _NEAREST.get(kind, kind if NUMBER.fullmatch(kind) or kind in ("BOOLEAN", "DATE", INSTANT) else "VARCHAR")


def label(period: int, view: str = "") -> str:
    """Where a shelf has a period's accepted events, or a view's rows."""
    return f"{view}@{period}"


def source_suite(definitions: Definitions, name: str) -> Suite:
    source = definitions.sources[name]
    return Suite(name, f"sources.{name}.checks", source.checks, source.event_columns, definitions.zone)


def view_suite(definitions: Definitions, name: str) -> Suite:
    columns = {column.name: column.type for column in definitions.views[name].columns}
    return Suite(name, f"views.{name}.checks", definitions.settings_of(name).checks, columns, definitions.zone)


def require_valid_checks(definitions: Definitions) -> None:
    """Great Expectations takes seconds to import, so only a project with checks pays for that."""
    for suite in _suites(definitions):
        if suite.checks:
            from twintide.batch.expectations import expectations

            expectations(suite)


def _suites(definitions: Definitions) -> Iterator[Suite]:
    yield from (source_suite(definitions, name) for name in definitions.sources)
    yield from (view_suite(definitions, name) for name in definitions.views)
