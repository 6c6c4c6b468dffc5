"""Values that never change, kept within a budget of bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any


class Cache:
    """The values that were used last. Threads may share it; two that miss a key together both make its value."""

    def __init__(self, room: int) -> None:
        self._whole = self._room = room
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def one[V](self, key: Hashable, make: Callable[[], V], size: Callable[[V], int]) -> V:
        return self.many([key], lambda _: {key: ((value := make()), size(value))})[0]

    def many[K: Hashable, V](self, keys: Sequence[K], make: Callable[[set[K]], Mapping[K, tuple[V, int]]]) -> list[V]:
        """`make` gives the value and the size for each key that is missing."""
        found: dict[K, tuple[V, int]] = {}
        with self._lock:
            for key in keys:
                if entry := self._entries.get(key):
                    self._entries.move_to_end(key)
                    found[key] = entry
        if missing := {key for key in keys if key not in found}:
            made = make(missing)
            found |= made
            with self._lock:
                for key, entry in made.items():
                    # A value that can't fit would only drive out all others.
                    if entry[1] <= self._whole and self._entries.setdefault(key, entry) is entry:
                        self._room -= entry[1]
                while self._room < 0:
                    self._room += self._entries.popitem(last=False)[1][1]
        return [found[key][0] for key in keys]
