"""How deeply JSON is nested, found without parsing it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MOST_DEPTH = 256


def depths(data: bytes, others: bytes = b"") -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.int32]]:
    """The brackets and `others` that are outside strings: their places, their bytes, and the depth after each."""
    raw = np.frombuffer(data.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    wanted, steps = np.zeros(256, bool), np.zeros(256, np.int8)
    wanted[list(b'"[]{}' + others)] = True
    steps[list(b"[{")], steps[list(b"]}")] = 1, -1
    places = np.flatnonzero(wanted[raw])
    quotes = raw[places] == ord('"')
    places = places[~(np.logical_xor.accumulate(quotes) | quotes)]
    return places, raw[places], np.cumsum(steps[raw[places]], dtype=np.int32)


def without_deep(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """NULL in place of each text that is nested too deeply. Only those with that many brackets are looked into."""
    long = np.flatnonzero(pc.binary_length(texts).fill_null(0).to_numpy() > 2 * MOST_DEPTH)
    if not len(long):
        return texts
    some = texts.take(long)
    brackets = pc.add(pc.count_substring(some, "["), pc.count_substring(some, "{")).to_numpy()
    deep = np.zeros(len(texts), bool)
    for n in long[brackets > MOST_DEPTH]:
        deep[n] = depths(texts[n].as_buffer().to_pybytes())[2].max(initial=0) > MOST_DEPTH
    return pc.if_else(deep, None, texts) if deep.any() else texts
