"""What is known of a record beside its value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import cursor, run

_COLUMNS = {"key": "key", "timestamp": "stamp", "origin": "origin", "partition": "part", "offset": "position"}


def metadata(records: pa.Table, name: str) -> pa.ChunkedArray | pa.Array:
    """As text, in which bytes that aren't UTF-8 are escaped. A file's records have no key and no headers."""
    column = _COLUMNS.get(name, "headers")
    if column not in records.column_names:
        return pa.nulls(len(records), pa.string())
    values = header(records[column], name.removeprefix("headers.")) if column == "headers" else records[column]
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        with cursor() as db:
            return run(db, "SELECT coalesce(try(decode(v)), v::VARCHAR) FROM raw", raw=pa.table({"v": values}))[0]


def header(headers: pa.ChunkedArray, name: str) -> pa.ChunkedArray | pa.Array:
    """Each record's last Kafka header with this name."""
    entries = pc.list_flatten(headers)
    if not len(entries):
        return pa.nulls(len(headers), pa.binary())
    named = np.flatnonzero(pc.equal(pc.struct_field(entries, "key"), name).to_numpy())
    chosen = np.full(len(headers), -1)
    chosen[pc.list_parent_indices(headers).to_numpy()[named]] = named
    return pc.struct_field(entries, "value").take(pa.array(chosen, mask=chosen < 0))
