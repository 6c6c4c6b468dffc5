"""What `twintide.yaml` can say."""

import codecs
import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from twintide.core.engine import INSTANT
from twintide.core.errors import suggest
from twintide.core.model import Model, fingerprint
from twintide.core.project.fields import Misplaced, Texts, checked, short_for
from twintide.core.project.profile import Profile

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
NAME_RULE = "Use up to 64 letters, digits and underscores, starting with a letter."
INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT")
EPOCHS = {"epoch_s": 1_000_000, "epoch_ms": 1000, "epoch_us": 1}
_MACHINE_ZONES = ("localtime", "posix", "right/")
_TYPES = {
    **{name.lower(): name for name in ("VARCHAR", "BOOLEAN", "FLOAT", "DOUBLE", "DATE", *INTEGERS)},
    "timestamp": INSTANT,
    "timestamptz": INSTANT,
    INSTANT.lower(): INSTANT,
    "int": "INTEGER",
    "long": "BIGINT",
    "text": "VARCHAR",
    "string": "VARCHAR",
    "bool": "BOOLEAN",
    "real": "FLOAT",
}


def _type(text: str) -> str:
    if decimal := re.fullmatch(r"(?i)(?:decimal|numeric)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", text):
        precision, scale = int(decimal[1]), int(decimal[2] or 0)
        if not (1 <= precision <= 38 and scale <= precision):
            raise ValueError(f"{text} needs 1 to 38 digits, and no more than that after the point.")
        return f"DECIMAL({precision},{scale})"
    if text.lower().startswith(("decimal", "numeric")):
        raise ValueError('write a decimal with its digits and in quotes, such as "decimal(18,2)".')
    if text.lower() not in _TYPES:
        raise ValueError(f"there is no type {text}. {suggest(text.lower(), [*_TYPES, 'decimal(18,2)'])}")
    return _TYPES[text.lower()]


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


def _encoding(name: str) -> str:
    try:
        keeps_ascii = b'\n\x1e",'.decode(name, "replace") == '\n\x1e",'
    except LookupError:
        raise ValueError(f"there is no encoding {name}. Use a name such as utf-8, gb18030 or cp1252.") from None
    if not keeps_ascii:
        raise ValueError(f"{name} can't be cut into lines by bytes. Convert the files to utf-8.")
    return codecs.lookup(name).name.removesuffix("-sig")


def _require_distinct(names: Iterable[str], *path: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise Misplaced(f"the name {name} is taken; SQL ignores letter case. Rename one.", *path)
        seen.add(name.lower())


Name = Annotated[str, checked(NAME, NAME_RULE)]
ColumnName = Annotated[str, checked(re.compile(r"(?!__).+"), "Names that start with __ are Twintide's own.")]
Columns = dict[ColumnName, Annotated[str, AfterValidator(_type)]]
Retention = Annotated[
    str, checked(re.compile(r"[1-9]\d{0,4}[hdw]"), "Write hours, days or weeks, such as 36h, 180d or 52w.")
]
Share = Annotated[float, Field(ge=0, le=1)]


class Format(Model):
    type: Literal["json", "csv"]
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    delimiter: Annotated[str, checked(re.compile(r'[^"\r\n]'), 'Give one character, such as ";" or "\\t".')] | None = (
        None
    )
    header: bool = True
    nulls: Texts | None = None


class Time(Model):
    column: ColumnName
    format: str | None = None
    sql: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.format and self.sql:
            raise ValueError("give a format or sql, not both.")
        if self.format and "%" not in self.format and self.format not in EPOCHS:
            raise Misplaced(f"write a pattern such as %Y-%m-%d %H:%M:%S, or one of {', '.join(EPOCHS)}.", "format")
        if self.format and "%" in self.format and not re.search("%-?[YyGcx]", self.format):
            raise Misplaced(
                "with no year, every time would be in 1900. Add %Y, or compute the time with sql.", "format"
            )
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
    columns: Columns = Field(min_length=1, max_length=2000)
    time: Annotated[Time, BeforeValidator(short_for("column"))]
    id: Texts = ()
    period: Literal["day", "hour"] = "day"
    retention: Retention | None = None
    replication: Annotated[int, Field(ge=1, le=512)] | None = None
    checks: tuple[Check, ...] = ()
    max_reject_share: Share | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.kafka and not self.files:
            raise ValueError("say where the records come from, with kafka: {topic: NAME} or files: GLOB.")
        if any("://" in pattern and re.search(r"\*\*|\{[^}]*/", pattern) for pattern in self.files):
            raise Misplaced("in a URL, write one * or {a,b} for each level of folders, and list the globs.", "files")
        _require_distinct(self.event_columns, "columns")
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

    @property
    def event_columns(self) -> dict[str, str]:
        """The columns that views see: those read, and a computed time."""
        return {**self.columns, self.time.column: INSTANT} if self.time.sql else self.columns

    def parser(self, zone: str) -> str:
        """Changes whenever the same bytes could give other events."""
        return fingerprint(self.format, self.columns, self.time, self.id, self.period, zone)

    def clock(self, zone: str) -> str:
        """Changes whenever the same bytes could fall into another period."""
        read = (self.time.sql or self.time.column).lower()
        inputs = [
            (position if self.format.type == "csv" else 0, name, kind)
            for position, (name, kind) in enumerate(self.columns.items())
            if name.lower() in read
        ]
        return fingerprint(self.format, inputs, self.time, self.period, zone)


class Table(Model):
    files: Texts = Field(min_length=1)
    key: Texts = ()
    columns: Columns = {}
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"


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
    profiles: dict[str, Profile] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        _require_distinct(self.sources, "sources")
        _require_distinct([*self.sources, *self.tables], "tables")
        return self
