"""The order of state rows. Each row's keys become one integer, and those sort several times faster than in SQL."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from twintide.core.engine import PERIOD
from twintide.core.plan import Relation
from twintide.core.state.scan import comparable

Places = NDArray[np.intp]
_Digit = tuple[NDArray[np.uint64], int]
"""A number for each row, and a bound that they are all below."""
_SAMPLE = 2048
_SHORT_BYTES = 40


def order(rows: pa.Table, relation: Relation) -> Places:
    """By the period and the keys that have bounds. A set's repeats are left out."""
    if (count := rows.num_rows) < 2:
        return np.arange(count)
    columns = (comparable(rows[name]) for name in (PERIOD, *relation.key_names))
    code, span = np.zeros(count, np.uint64), 1
    for digit, base in (each for column in columns if column is not None for each in _digits(column.combine_chunks())):
        if span * base >= 2**64 and span > count:
            code, span = _dense(code)
            if span == count:
                break
        if span * base >= 2**64:
            digit, base = _dense(digit)
        code, span = code * np.uint64(base) + digit, span * base
    places = np.argsort(code)
    return places[np.append(True, np.diff(code[places]) != 0)] if relation.is_set else places


def _digits(values: pa.Array) -> Iterator[_Digit]:
    """Numbers that order the rows as the values do, and that tell all different values apart."""
    if pa.types.is_string(values.type) and len(pc.unique(values[:_SAMPLE])) > _SAMPLE // 2:
        # Ranking many different texts is slow, and short ones can be read as numbers.
        lengths = pc.binary_length(values)
        if (width := -(-pc.max(lengths).as_py() // 8) * 8) <= _SHORT_BYTES:
            padded = pc.ascii_rpad(values.fill_null(""), width, "\0").buffers()[2]
            for word in np.frombuffer(padded, ">u8", len(values) * width // 8).reshape(len(values), -1).T:
                yield from _narrowed(word.astype(np.uint64))
            yield from _narrowed(pc.add(lengths, 1).fill_null(0).to_numpy().astype(np.uint64))
            return
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    if (different := len(encoded.dictionary)) > 1:
        yield (pc.rank(encoded.dictionary, tiebreaker="first").to_numpy() - 1)[encoded.indices.to_numpy()], different


def _narrowed(numbers: NDArray[np.uint64]) -> Iterator[_Digit]:
    """Without what all have in common."""
    numbers -= numbers.min()
    if bits := int(np.bitwise_or.reduce(numbers)):
        numbers //= np.uint64(bits & -bits)
        yield numbers, int(numbers.max()) + 1


def _dense(numbers: NDArray[np.uint64]) -> _Digit:
    known, ranks = np.unique(numbers, return_inverse=True)
    return ranks.astype(np.uint64), len(known)
