"""Binary records as JSON objects: Avro, and whatever a project's own function decodes."""

import io
import json
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from functools import cache
from types import ModuleType
from typing import Any
from urllib.parse import quote
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import cursor, run
from twintide.core.errors import Outage, TwintideError
from twintide.core.kernel.texts import MOST_RECORD_BYTES
from twintide.core.project.formats import Format

CONVERTED = b"json"
"""The header of a record that became JSON when it was taken out of its file."""
DECODED = pa.schema({"text": pa.string(), "refusal": pa.string()})
Decoder = Callable[[pa.Array], pa.Table]
_MOST_TRIES = 4096


def _plain(value: object) -> str:
    match value:
        case Decimal():
            return format(value, "f")
        case date() | time():
            return value.isoformat()
        case bytes() | bytearray():
            return value.hex()
        case UUID():
            return str(value)
    raise TypeError(f"a {type(value).__name__} can't be a column's value")


as_json = json.JSONEncoder(default=_plain, separators=(",", ":")).encode


def json_objects(rows: pa.Table) -> pa.ChunkedArray:
    with cursor("UTC", threads=1) as db:
        return run(db, "SELECT to_json(__row)::VARCHAR FROM __row", __row=rows)[0]


def decoded(decoder: Decoder, values: pa.ChunkedArray) -> pa.Table:
    """The decoder sees no tombstone and no record that is too long; those get neither a text nor a refusal."""
    usable = pc.less_equal(pc.binary_length(values), MOST_RECORD_BYTES).fill_null(False)
    found = decoder(values.filter(usable).combine_chunks())
    return found.take(pc.if_else(usable, pc.subtract(pc.cumulative_sum(usable.cast(pa.int64())), 1), None))


def decoder_of(form: Format) -> Decoder | None:
    """Raises whatever the project's code or schema does."""
    if form.type == "avro":
        return _one_by_one(_avro(form))
    if form.type != "python":
        return None
    module = ModuleType("decoder")
    exec(compile(form.content or "", form.decoder or "", "exec", dont_inherit=True), vars(module))
    if hasattr(module, "decode_all"):
        return _all_at_once(module.decode_all)
    if not hasattr(module, "decode"):
        raise ValueError("define decode(value), or decode_all(values)")
    return _one_by_one(module.decode)


def _refusal(error: Exception) -> str:
    """A fault of the machine or of a server says nothing about the record, and fails the task."""
    if isinstance(error, MemoryError | TwintideError):
        raise error
    why = f"{type(error).__name__}: {str(error)[:200]}".removesuffix(": ")
    return f"the record can't be decoded: {why}".encode(errors="replace").decode()


def _one_by_one(decode: Callable[[bytes], object]) -> Decoder:
    def decoder(values: pa.Array) -> pa.Table:
        texts: list[str | None] = [None] * len(values)
        refusals = texts.copy()
        for n, value in enumerate(values.to_pylist()):
            try:
                texts[n] = as_json(decode(value))
            except Exception as error:
                refusals[n] = _refusal(error)
        return pa.table([texts, refusals], DECODED.names).cast(DECODED)

    return decoder


def _all_at_once(decode: Callable[[pa.Array], Any]) -> Decoder:
    """Values that the function fails on are found by halving."""

    def decoder(values: pa.Array) -> pa.Table:
        pending, found = [values] if len(values) else [], [DECODED.empty_table()]
        while pending:
            some = pending.pop()
            texts = refusals = pa.nulls(len(some), pa.string())
            try:
                if len(rows := pa.table(decode(some))) != len(some):
                    raise ValueError("decode_all must give one row for each value")
                texts = json_objects(rows)
            except Exception as error:
                refusals = pa.repeat(_refusal(error), len(some))
                if len(some) > 1 and len(found) < _MOST_TRIES:
                    pending += [some[len(some) // 2 :], some[: len(some) // 2]]
                    continue
            found.append(pa.table([texts, refusals], schema=DECODED))
        return pa.concat_tables(found)

    return decoder


def _avro(form: Format) -> Callable[[bytes], object]:
    import fastavro

    own = fastavro.parse_schema(json.loads(form.content)) if form.content else None

    def decode(value: bytes) -> object:
        file, schema = io.BytesIO(value), own
        if form.registry:
            if len(frame := file.read(5)) < 5 or frame[0]:
                raise ValueError("it doesn't start with a zero byte and a schema's id")
            schema = _registered(form.registry, int.from_bytes(frame[1:]))
        if schema is None:
            raise ValueError("give the format a schema_file or a registry")
        record = fastavro.schemaless_reader(file, schema, None)
        if file.tell() < len(value):
            raise ValueError("bytes are left over, so it has another schema or framing")
        return record

    return decode


@cache
def _registered(registry: str, number: int) -> Any:
    import fastavro

    named: dict[str, Any] = {}

    @cache
    def parsed(path: str) -> Any:
        found = _ask(registry, path)
        for reference in found.get("references", ()):
            parsed(f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}")
        return fastavro.parse_schema(json.loads(found["schema"]), named)

    return parsed(f"schemas/ids/{number}")


def _ask(registry: str, path: str) -> Any:
    import httpx

    try:
        reply = httpx.get(f"{registry.rstrip('/')}/{path}", timeout=10)
        # Any other 404 comes from a wrong address.
        if reply.status_code == httpx.codes.NOT_FOUND and reply.json().get("error_code") in (40401, 40402, 40403):
            raise LookupError(f"the registry has no {path}")
        return reply.raise_for_status().json()
    except (httpx.HTTPError, ValueError) as error:
        why = str(error).partition("\n")[0].rstrip(".")
        raise Outage(
            f"The schema registry at {registry} failed a request: {why}. Check it, and its address."
        ) from error
