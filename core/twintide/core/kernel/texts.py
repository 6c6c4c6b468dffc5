"""Records' bytes as text."""

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import cursor, run

MOST_RECORD_BYTES = 16 << 20
_SEPARATOR = b"\n\x1e\n"


def as_text(values: pa.ChunkedArray, encoding: str) -> pa.ChunkedArray:
    """NULL for a value that is too long, or not in the encoding."""
    if (pc.max(lengths := pc.binary_length(values)).as_py() or 0) > MOST_RECORD_BYTES:
        values = pc.if_else(pc.greater(lengths, MOST_RECORD_BYTES), None, values)
    if encoding != "utf-8" and len(values):
        values = _recoded(values, encoding)
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        with cursor() as db:
            return run(db, "SELECT try(decode(value)) FROM raw", raw=pa.table({"value": values}))[0]


def _recoded(values: pa.ChunkedArray, encoding: str) -> pa.ChunkedArray:
    """The values in UTF-8, converted in one call. Bytes that the encoding refuses become invalid UTF-8."""
    usable = pc.invert(pc.match_substring(values, _SEPARATOR[1:2]))
    filled = pc.if_else(usable.fill_null(False), values, b"").combine_chunks()
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(filled)], filled), _SEPARATOR)[0].as_py()
    converted = joined.decode(encoding, "surrogateescape").encode("utf-8", "surrogatepass")
    parts = pc.split_pattern(pa.array([converted], pa.binary()), _SEPARATOR).flatten()
    return pc.if_else(usable, pa.chunked_array([parts]), None)
