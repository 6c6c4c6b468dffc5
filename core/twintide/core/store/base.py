"""What Twintide needs from a store."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Protocol


class Store(Hashable, Protocol):
    """Immutable objects by key, and one manifest. Threads may share a store; after a fork it reconnects."""

    def create(self) -> None:
        """Make the store, unless it exists. Until then it reads as empty."""

    def put(self, objects: Mapping[str, bytes]) -> None:
        """Write objects durably. One that fails may leave some written, whole or not at all."""

    def get(self, keys: Collection[str]) -> dict[str, bytes]:
        """The objects that exist among `keys`."""

    def scan_keys(self) -> Iterator[str]: ...

    def delete(self, keys: Collection[str]) -> None: ...

    def read_manifest(self) -> bytes | None: ...

    def swap_manifest(self, old: bytes | None, new: bytes) -> bool:
        """Write `new` if the manifest is `old`. False can also mean that it was written and the reply was lost."""
