"""Immutable objects: their keys, their format version, and a cache that never needs invalidating."""

import secrets
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from twintide.core.errors import TwintideError
from twintide.core.model import Model
from twintide.core.state.cache import Cache
from twintide.core.store.address import Address
from twintide.core.store.base import Store

FORMAT = 1
"""The version of the manifest, parts, tiles and archive files that this release writes."""
KEY_LENGTH = 28
PATIENCE_SECONDS = 120
_STAMP = b"TWTD" + FORMAT.to_bytes(4, "big")
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Missing(TwintideError):
    """An object is gone. Unless the store is damaged, a newer manifest doesn't name it."""


def now() -> int:
    """Epoch milliseconds. Clocks decide when leases lapse and garbage goes; no answer depends on them."""
    return time.time_ns() // 1_000_000


def new_key(born: int) -> str:
    """Random first, so that keys spread over regions and no two task attempts write the same one."""
    return f"{secrets.token_hex(8)}{born:012x}"


def birth(key: str) -> int:
    return int(key[16:KEY_LENGTH], 16)


def dump_model(model: Model) -> bytes:
    return _STAMP + model.model_dump_json(exclude_defaults=True).encode()


def load_model[M: Model](kind: type[M], stored: bytes) -> M:
    return kind.model_validate_json(_body(stored).to_pybytes())


def dump_rows(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    sink.write(_STAMP)
    with pa.ipc.new_stream(sink, rows.schema, options=_COMPRESSED) as writer:
        writer.write_table(rows.combine_chunks())
    return bytes(sink.getvalue().to_pybytes())


def load_rows(stored: bytes) -> pa.Table:
    return pa.ipc.open_stream(_body(stored), options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def _body(stored: bytes) -> pa.Buffer:
    if not stored.startswith(_STAMP[:4]):
        raise TwintideError("The store holds a value that Twintide didn't write. Restore the store from a backup.")
    if not stored.startswith(_STAMP):
        version = int.from_bytes(stored[4:8], "big")
        raise TwintideError(f"The store holds format {version}, and this Twintide reads {FORMAT}. Upgrade Twintide.")
    return pa.py_buffer(stored)[len(_STAMP) :]


class Objects:
    """A store, with the objects that were used last kept decoded in memory."""

    def __init__(self, store: Store, cache_bytes: int = 64 << 20, clock: Callable[[], int] = now) -> None:
        self.store = store
        self.clock = clock
        self.cache = Cache(cache_bytes)

    def write(self, part: Model, born: int) -> str:
        return self.write_all({0: part}, born)[0]

    def write_all(self, parts: Mapping[Any, Model], born: int) -> dict[Any, str]:
        keys = {name: new_key(born) for name in parts}
        self.store.put({keys[name]: dump_model(part) for name, part in parts.items()})
        return keys

    def part[M: Model](self, kind: type[M], key: str | None) -> M:
        """The part with this key; an empty one for no key."""
        return kind() if key is None else self.parts(kind, [key])[0]

    def parts[M: Model](self, kind: type[M], keys: Iterable[str]) -> list[M]:
        return self.read(keys, "part", lambda _, stored: _part(kind, stored))

    def prefetch(self, kinds: Mapping[str, type[Model]]) -> None:
        """Get parts of several kinds in one request, so that asking for each needs none."""
        self.read(kinds, "part", lambda key, stored: _part(kinds[key], stored))

    def rows(self, keys: Iterable[str]) -> list[pa.Table]:
        return self.read(keys, "rows", lambda _, stored: ((rows := load_rows(stored)), room_of(rows)))

    def read[V](self, keys: Iterable[str], form: Hashable, decode: Callable[[str, bytes], tuple[V, int]]) -> list[V]:
        """Objects in the form that `decode` gives them, along with the bytes that each takes. `form` names it."""

        def fetch(missing: set[tuple[str, Hashable]]) -> dict[tuple[str, Hashable], tuple[V, int]]:
            wanted = {key for key, _ in missing}
            stored = self.store.get(wanted)
            for key in wanted - stored.keys():
                raise Missing(f"The store has no object {key}, though the manifest names it.")
            return {(key, form): decode(key, stored[key]) for key in wanted}

        return self.cache.many([(key, form) for key in keys], fetch)


def _part[M: Model](kind: type[M], stored: bytes) -> tuple[M, int]:
    # Decoded JSON takes several times the room of its text.
    return load_model(kind, stored), 8 * len(stored)


def room_of(rows: pa.Table | pa.RecordBatch | pa.Array) -> int:
    return int(rows.get_total_buffer_size()) + 2048


def open_objects(address: Address, cache_bytes: int = 16 << 20) -> Objects:
    """A job's or a task's way to the store, which waits out a short outage."""
    return Objects(address.open(PATIENCE_SECONDS), cache_bytes)
