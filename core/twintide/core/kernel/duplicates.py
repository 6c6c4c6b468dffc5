"""Finding resent events: in one period, the first record with an id wins."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import PERIOD, Connection, listed, quote, run

ARRIVAL = ("commit", "stamp", "origin", "part", "position")
"""The columns of archived records that put them in order."""
_ROWS_A_SHARE = 50_000


@dataclass(frozen=True)
class Buckets:
    """Where events go so that all copies of one meet.

    Each period gets a stretch of the buckets as long as its share of the records, and an event's id picks a point
    in it. So few buckets have rows of one period, and little is left to merge. The hash is never stored.
    """

    count: int
    records: Mapping[int, int]
    """By period. Any other period is spread over all the buckets."""

    def split(self, db: Connection, events: pa.Table, ids: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        query = f"SELECT (hash({listed(map(quote, ids))}) >> 32)::DOUBLE / 2 ** 32 FROM events"
        point = run(db, query, events=events.select(list(ids)))[0].to_numpy()
        shares = np.array([*self.records.values()], float) / max(1, sum(self.records.values()))
        starts, widths = np.append(np.cumsum(shares) - shares, 0), np.append(shares, 1)
        period = pc.index_in(events[PERIOD], pa.array(list(self.records), pa.int64())).fill_null(len(shares)).to_numpy()
        bucket = np.minimum((starts[period] + widths[period] * point) * self.count, self.count - 1).astype(np.int32)
        order = np.argsort(bucket, kind="stable")
        whole = events.combine_chunks()
        for number, rows in enumerate(np.split(order, np.searchsorted(bucket[order], np.arange(1, self.count)))):
            for start in range(0, len(rows), _ROWS_A_SHARE):
                yield number, whole.take(rows[start : start + _ROWS_A_SHARE])


def id_hashes(db: Connection, events: pa.Table, ids: Sequence[str], buckets: int) -> list[bytes]:
    """For each bucket, its share of the events' hashes. Where no hash comes twice, no event does."""
    columns = [PERIOD, *ids]
    query = f"SELECT hash({listed(map(quote, columns))}) FROM events"
    hashes = np.sort(run(db, query, events=events.select(columns))[0].to_numpy())
    edges = np.arange(1, buckets, dtype=np.uint64) * np.uint64((2**64 - 1) // buckets)
    return [share.tobytes() for share in np.split(hashes, np.searchsorted(hashes, edges))]


def all_differ(shares: Iterable[bytes]) -> bool:
    hashes = np.sort(np.frombuffer(b"".join(shares), np.uint64))
    return bool((hashes[1:] != hashes[:-1]).all())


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
