"""What `twintide.yaml` can say of a column."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, SerializerFunctionWrapHandler, model_serializer, model_validator

from twintide.core.engine import INSTANT
from twintide.core.errors import suggest
from twintide.core.model import Model
from twintide.core.project.fields import Misplaced, checked

INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT")
EPOCHS = {"epoch_s": 1_000_000, "epoch_ms": 1000, "epoch_us": 1}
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


def _type_or_list(text: str) -> str:
    kind = _type(text.removesuffix("[]"))
    if text.endswith("[]") and kind.startswith("DECIMAL"):
        raise ValueError("a list of decimals could lose digits. Use double[], or varchar[].")
    return kind + "[]" * text.endswith("[]")


def _time_format(form: str) -> str:
    if "%" not in form and form not in EPOCHS:
        raise ValueError(f"write a pattern such as %Y-%m-%d %H:%M:%S, or one of {', '.join(EPOCHS)}.")
    if "%" in form and not re.search("%-?[YyGcx]", form):
        raise ValueError("with no year, every time would be in 1900. Add %Y, or compute the time with sql.")
    return form


ColumnName = Annotated[str, checked(re.compile(r"(?!__).+"), "Names that start with __ are Twintide's own.")]
Type = Annotated[str, AfterValidator(_type)]
TimeFormat = Annotated[str, AfterValidator(_time_format)]
Metadata = Annotated[
    str,
    checked(
        re.compile(r"key|timestamp|origin|partition|offset|headers\..+"),
        "Write key, timestamp, origin, partition, offset or headers.NAME.",
    ),
]


class Column(Model):
    type: Annotated[str, AfterValidator(_type_or_list)]
    field: str | None = None
    metadata: Metadata | None = None
    sql: str | None = None
    format: TimeFormat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(each is not None for each in (self.field, self.metadata, self.sql)) > 1:
            raise ValueError("give one of field, metadata and sql.")
        if self.format and (self.sql or self.type not in (INSTANT, "DATE")):
            raise Misplaced("only a timestamp or a date that is read, and not computed, has a format.", "format")
        return self

    @model_serializer(mode="wrap")
    def _briefly(self, whole: SerializerFunctionWrapHandler) -> Any:
        return whole(self) if self.field or self.metadata or self.sql or self.format else self.type


def short_column(given: Any) -> Any:
    """Checked here, so that a fault's place is the one that was written."""
    return {"type": _type_or_list(given)} if isinstance(given, str) else given
