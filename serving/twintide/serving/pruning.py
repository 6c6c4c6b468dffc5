"""Tests on a tile's bounds. A test may keep what isn't needed, and never drops what is."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from twintide.core.state.parts import Bounds
from twintide.core.state.scan import comparable

Test = Callable[[Mapping[str, Bounds]], bool]

_REACHES: dict[str, Callable[[Any, Any, Any], bool]] = {
    "=": lambda low, high, value: low <= value <= high,
    "<": lambda low, high, value: low < value,
    "<=": lambda low, high, value: low <= value,
    ">": lambda low, high, value: high > value,
    ">=": lambda low, high, value: high >= value,
}


def everything(_: Mapping[str, Bounds]) -> bool:
    return True


def all_of(tests: Iterable[Test]) -> Test:
    needed = [test for test in tests if test is not everything]
    return (lambda bounds: all(test(bounds) for test in needed)) if needed else everything


def any_of(tests: Iterable[Test]) -> Test:
    enough = list(tests)
    return everything if everything in enough else lambda bounds: any(test(bounds) for test in enough)


def compares(key: str, operator: str, values: pa.ChunkedArray) -> Test:
    """Whether a row's key may stand in that relation to any of the values, which have the key's type."""
    ordered = comparable(values)
    if ordered is None or ordered.null_count:
        return everything
    reaches, wanted = _REACHES[operator], ordered.to_pylist()

    def test(bounds: Mapping[str, Bounds]) -> bool:
        if key not in bounds:
            return True
        low, high, _ = bounds[key]
        return low is not None and any(reaches(low, high, value) for value in wanted)

    return test
