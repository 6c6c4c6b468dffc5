"""Finding resent events: in one period, the first record with an id wins."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from twintide.core.engine import PERIOD, Connection, listed, quote, run

ARRIVAL = ("commit", "stamp", "origin", "part", "position")
"""The columns of archived records that put them in order."""


def by_id(db: Connection, events: pa.Table, ids: Sequence[str], buckets: int) -> Iterator[tuple[int, pa.Table]]:
    """Split events so that all copies of one land in the same bucket. The hash is never stored."""
    query = f"SELECT (hash({listed(map(quote, ids))}) % {buckets})::INTEGER FROM events"
    bucket = run(db, query, events=events.select(list(ids)))[0].to_numpy()
    order = np.argsort(bucket, kind="stable")
    whole = events.combine_chunks()
    for number, rows in enumerate(np.split(order, np.searchsorted(bucket[order], np.arange(1, buckets)))):
        if len(rows):
            yield number, whole.take(rows)


def repeats(db: Connection, events: pa.Table, ids: Sequence[str]) -> pa.Array:
    """True for each event but the first with its id. Offsets order a partition; arrival times order partitions."""
    identity = listed([PERIOD, *map(quote, ids)])
    query = f"""
        SELECT __row FROM (
            SELECT *, min(__stamp) OVER (PARTITION BY {identity}, __commit, __origin, __part) AS __first
            FROM events SEMI JOIN (SELECT {identity} FROM events GROUP BY ALL HAVING count(*) > 1) USING ({identity})
        )
        QUALIFY row_number() OVER (PARTITION BY {identity} ORDER BY __commit, __first, __origin, __part, __position) > 1
    """
    needed = events.select([PERIOD, *ids, *(f"__{name}" for name in ARRIVAL)])
    mask = np.zeros(events.num_rows, bool)
    mask[run(db, query, events=needed.append_column("__row", pa.arange(0, events.num_rows)))[0].to_numpy()] = True
    return pa.array(mask)
