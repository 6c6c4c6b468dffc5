"""Records on their way to a source."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

MOST_RECORD_BYTES = 1_000_000
"""What a broker with its default settings takes."""


class Group(NamedTuple):
    """Records in order, under one header."""

    values: pa.Array
    header: bytes | None = None

    @classmethod
    def of(cls, values: Sequence[bytes]) -> Group:
        return cls(pa.array(values, pa.binary()))

    def fitting(self) -> Group:
        """Without the records that are over the limit."""
        fits = pc.less_equal(pc.binary_length(self.values), MOST_RECORD_BYTES)
        return self._replace(values=self.values.filter(fits)) if fits.false_count else self


class Sink(Protocol):
    interval: float
    """For how many seconds records are best gathered before a write."""

    def write(self, group: Group) -> None:
        """Return once every record is safe. After an error, any of them may have been written."""


def groups_of(tables: Iterable[pa.Table]) -> Iterator[Group]:
    for table in tables:
        for batch in table.to_batches():
            runs, start = pc.run_end_encode(batch["header"]), 0
            for end, header in zip(runs.run_ends.to_pylist(), runs.values.to_pylist(), strict=True):
                yield Group(batch["value"][start:end], header)
                start = end
