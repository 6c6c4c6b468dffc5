"""What `twintide.yaml` can say of a source's format."""

import codecs
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from twintide.core.model import Model
from twintide.core.project.fields import Misplaced, Texts, checked

ACCESS_LOG_COLUMNS = {
    **dict.fromkeys(["client", "user"], "varchar"),
    "ts": "timestamp",
    **dict.fromkeys(["method", "path", "protocol"], "varchar"),
    "status": "integer",
    "bytes": "bigint",
    **dict.fromkeys(["referrer", "agent"], "varchar"),
}
ACCESS_LOG_TIME = {"column": "ts", "format": "%d/%b/%Y:%H:%M:%S %z"}
PATTERN_PART = re.compile(
    r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\(\?P?<(?P<name>\w+)>|\((?!\?)", re.S
)
"""An escape, a class of characters, or the start of a group that captures."""


def _encoding(name: str) -> str:
    try:
        keeps_ascii = b'\n\x1e",'.decode(name, "replace") == '\n\x1e",'
    except LookupError:
        raise ValueError(f"there is no encoding {name}. Use a name such as utf-8, gb18030 or cp1252.") from None
    if not keeps_ascii:
        raise ValueError(f"{name} can't be cut into lines by bytes. Convert the files to utf-8.")
    return codecs.lookup(name).name.removesuffix("-sig")


_OWN_KEYS = {
    "regex": ("pattern", "start"),
    "avro": ("schema_file", "registry"),
    "python": ("decoder", "length_prefix", "record_size"),
}


def _registry(url: str) -> str:
    """The message doesn't repeat the value, which may hold a password."""
    if not re.fullmatch(r"https?://[^@\s?#]+", url):
        raise ValueError("write http://HOST:PORT, without a password: every reader of the store can see this.")
    return url


def _named_alike(pattern: str) -> str:
    """DuckDB's RE2 knows only one of the two ways to name a group."""
    return PATTERN_PART.sub(lambda part: f"(?P<{part['name']}>" if part["name"] else part[0], pattern)


Registry = Annotated[str, AfterValidator(_registry)]
Encoding = Annotated[str, AfterValidator(_encoding)]
Delimiter = Annotated[
    str, checked(re.compile(r'(?!.*\\\w)[^"\r\n]{1,16}'), 'Give up to 16 characters, such as ";", "||" or "\\t".')
]


class Format(Model):
    type: Literal["json", "csv", "access_log", "regex", "parquet", "avro", "python"]
    encoding: Encoding = "utf-8"
    delimiter: Delimiter | None = None
    header: bool = True
    nulls: Texts | None = None
    decimal: Literal[".", ","] = "."
    thousands: Literal[",", ".", " ", "'"] | None = None
    pattern: Annotated[str, AfterValidator(_named_alike)] | None = None
    start: str | None = None
    schema_file: str | None = None
    registry: Registry | None = None
    decoder: str | None = None
    length_prefix: Annotated[int, Field(ge=1, le=4)] | None = None
    record_size: Annotated[int, Field(ge=1, le=16 << 20)] | None = None
    content: str | None = None
    """The text of the schema's or the decoder's file, which is stored and shipped with the source."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for kind, keys in _OWN_KEYS.items():
            for key in keys:
                if getattr(self, key) is not None and self.type != kind:
                    raise Misplaced(f"this is only for the type {kind}.", key)
        if self.type == "python" and not self.decoder:
            raise ValueError("add the key decoder: a Python file that defines decode(value).")
        if (self.schema_file and self.registry) or (self.length_prefix and self.record_size):
            raise ValueError(f"give {' or '.join(_OWN_KEYS[self.type][-2:])}, not both.")
        if self.type == "regex" and not self.groups:
            raise Misplaced("give a pattern with a group for each column, such as (?P<ms>\\d+).", "pattern")
        if self.thousands == self.decimal:
            raise Misplaced("this is also the decimal mark. Set decimal to the other one.", "thousands")
        if self.is_json and (self.decimal != "." or self.thousands):
            raise ValueError("JSON has one way to write a number. For one in a text, compute a column with sql.")
        if self.type in ("parquet", "avro", "python") and self.encoding != "utf-8":
            raise Misplaced(f"the type {self.type} has no encoding.", "encoding")
        return self

    @property
    def is_json(self) -> bool:
        """Whether its records are JSON objects, or become them."""
        return self.type in ("json", "parquet", "avro", "python")

    @property
    def meaning(self) -> Format:
        """Without the addresses, which can change while every record is read as before."""
        return self.but(schema_file=None, decoder=None, registry=self.registry and "any")

    @property
    def groups(self) -> list[str]:
        return [part["name"].lower() for part in PATTERN_PART.finditer(self.pattern or "") if part["name"]]
