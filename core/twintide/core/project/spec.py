"""What `twintide.yaml` can say."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from twintide.core.engine import INSTANT
from twintide.core.errors import suggest
from twintide.core.model import Model, fingerprint
from twintide.core.project.collectors import Collector
from twintide.core.project.columns import Column, ColumnName, TimeFormat, Type, short_column
from twintide.core.project.fields import Misplaced, Texts, checked, short_for
from twintide.core.project.formats import ACCESS_LOG_COLUMNS, ACCESS_LOG_TIME, Encoding, Format
from twintide.core.project.profile import Profile

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
NAME_RULE = "Use up to 64 letters, digits and underscores, starting with a letter."
_PATH = re.compile(r'(?:[^."\[\]*$]+|"[^"]+")(?:\.(?:[^."\[\]*]+|"[^"]+")|\[(?:\d{1,9}|\*)\])*')
_MACHINE_ZONES = ("localtime", "posix", "right/")


def _is_of_machine(zone: str) -> bool:
    return any(part.startswith(_MACHINE_ZONES) for part in (zone, zone.rpartition("/")[2]))


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
        if _is_of_machine(name):
            raise KeyError(name)
    except KeyError, ValueError, OSError:
        near = suggest(name, [zone for zone in available_timezones() if not _is_of_machine(zone)])
        way_out = near if near.endswith("?") else "Use a name such as Asia/Shanghai."
        raise ValueError(f"there is no time zone {name}. {way_out}") from None
    return name


def _require_distinct(names: Iterable[str], *path: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise Misplaced(f"the name {name} is taken; SQL ignores letter case. Rename one.", *path)
        seen.add(name.lower())


Name = Annotated[str, checked(NAME, NAME_RULE)]
Retention = Annotated[
    str, checked(re.compile(r"[1-9]\d{0,4}[hdw]"), "Write hours, days or weeks, such as 36h, 180d or 52w.")
]
Share = Annotated[float, Field(ge=0, le=1)]


class Time(Model):
    column: ColumnName
    format: TimeFormat | None = None
    sql: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.format and self.sql:
            raise ValueError("give a format or sql, not both.")
        return self


class Topic(Model):
    topic: Annotated[str, checked(re.compile(r"[A-Za-z0-9._-]{1,249}"), "Use letters, digits, '.', '_' and '-'.")]


class Check(Model):
    """An expectation of Great Expectations. Its other keys are that expectation's arguments."""

    model_config = ConfigDict(extra="allow")
    expect: Annotated[str, AfterValidator(lambda name: name.removeprefix("expect_"))]

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def columns(self) -> list[str]:
        named = (self.arguments.get(key, []) for key in ("column", "column_A", "column_B", "column_list"))
        return [str(name) for names in named for name in (names if isinstance(names, list) else [names])]

    def unknown_column(self, columns: Collection[str]) -> str | None:
        """What to say if the check names another column than these."""
        unknown = [name for name in self.columns if name not in columns]
        return f"there is no column {unknown[0]}. {suggest(unknown[0], columns)}" if unknown else None


class Source(Model):
    kafka: Annotated[Topic | None, BeforeValidator(short_for("topic"))] = None
    files: Texts = ()
    format: Annotated[Format, BeforeValidator(short_for("type"))]
    columns: dict[ColumnName, Annotated[Column, BeforeValidator(short_column)]] = Field(min_length=1, max_length=2000)
    time: Annotated[Time, BeforeValidator(short_for("column"))]
    id: Texts = ()
    period: Literal["day", "hour"] = "day"
    retention: Retention | None = None
    replication: Annotated[int, Field(ge=1, le=512)] | None = None
    checks: tuple[Check, ...] = ()
    max_reject_share: Share | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_own_columns(cls, given: Any) -> Any:
        form = short_for("type")(given.get("format")) if isinstance(given, dict) else None
        if isinstance(form, dict) and form.get("type") == "access_log" and isinstance(given.get("columns", {}), dict):
            time = ACCESS_LOG_TIME if given.get("time", "ts") == "ts" else given["time"]
            return given | {"columns": ACCESS_LOG_COLUMNS | given.get("columns", {}), "time": time}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.kafka and not self.files:
            raise ValueError("say where the records come from, with kafka: {topic: NAME} or files: GLOB.")
        if any("://" in pattern and re.search(r"\*\*|\{[^}]*/", pattern) for pattern in self.files):
            raise Misplaced("in a URL, write one * or {a,b} for each level of folders, and list the globs.", "files")
        _require_distinct(self.event_columns, "columns")
        self._check_fields()
        time = self.time.column
        if time not in self.event_columns:
            raise Misplaced(f"there is no column {time}. {suggest(time, self.columns)}", "time")
        if self.event_columns[time] != INSTANT:
            raise Misplaced(f"declare {time} as timestamp, or compute the time with {{column: ts, sql: ...}}.", "time")
        for name in self.id:
            if name not in self.event_columns:
                raise Misplaced(f"there is no column {name}. {suggest(name, self.columns)}", "id")
        for number, check in enumerate(self.checks):
            if fault := check.unknown_column(self.event_columns):
                raise Misplaced(fault, "checks", number)
        return self

    def _check_fields(self) -> None:
        form = self.format
        known = {"regex": form.groups, "access_log": list(ACCESS_LOG_COLUMNS)}.get(form.type)
        if not self.fields:
            raise Misplaced("no column is read from the record. Declare one with only its type.", "columns")
        for name, field in self.fields.items():
            if known is not None and field.lower() not in known:
                fault = f"the {'pattern has no group' if form.pattern else 'log has no field'} {field}."
                raise Misplaced(f"{fault} {suggest(field, known)}", "columns", name)
            if self.columns[name].type.endswith("[]") and not form.is_json:
                raise Misplaced("this format has no lists. Compute one with sql.", "columns", name)
            if form.is_json and self.columns[name].field and not _PATH.fullmatch(field):
                raise Misplaced('write a path such as user.city, items[0].sku or "a.b".', "columns", name, "field")

    @property
    def fields(self) -> dict[str, str]:
        """The columns that are read from a record's value, with the name or path that each has there."""
        return {name: each.field or name for name, each in self.columns.items() if not (each.sql or each.metadata)}

    @property
    def event_columns(self) -> dict[str, str]:
        """The types of the columns that views see: those declared, and a computed time."""
        declared = {name: column.type for name, column in self.columns.items()}
        return declared | {self.time.column: INSTANT} if self.time.sql else declared

    def parser(self, zone: str) -> str:
        """Changes whenever the same bytes could give other events."""
        return fingerprint(self.format.meaning, self.columns, self.time, self.id, self.period, zone)

    def clock(self, zone: str) -> str:
        """Changes whenever the same bytes could fall into another period."""
        read = (self.time.sql or self.time.column).lower()
        positions = {name: n for n, name in enumerate(self.fields)} if self.format.type == "csv" else {}
        for name, column in reversed(self.columns.items()):
            read += f" {column.sql.lower()}" if column.sql and name.lower() in read else ""
        inputs = [(positions.get(name, 0), name, each) for name, each in self.columns.items() if name.lower() in read]
        return fingerprint(self.format.meaning, inputs, self.time, self.period, zone)


class Table(Model):
    files: Texts = Field(min_length=1)
    key: Texts = ()
    columns: dict[ColumnName, Type] = {}
    encoding: Encoding = "utf-8"


class ViewSettings(Model):
    lookup: Texts = ()
    retention: Retention | None = None
    checks: tuple[Check, ...] = ()
    max_drift: Share | None = None


class Spec(Model):
    name: Annotated[str, checked(re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"), "Use letters, digits, '_' and '-'.")]
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    sources: dict[Name, Source] = Field(min_length=1)
    tables: dict[Name, Table] = {}
    views: dict[Name, ViewSettings] = {}
    collectors: dict[Name, Collector] = {}
    profiles: dict[str, Profile] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_distinct(self.sources, "sources")
        _require_distinct([*self.sources, *self.tables], "tables")
        for name, collector in self.collectors.items():
            if collector.source not in self.sources:
                fault = f"there is no source {collector.source}. {suggest(collector.source, self.sources)}"
                raise Misplaced(fault, "collectors", name, "source")
        return self
