"""The one way to change the manifest."""

import secrets
from collections.abc import Callable

from twintide.core.errors import Mishap, TwintideError
from twintide.core.state.manifest import Manifest
from twintide.core.state.objects import Objects, dump_model, load_model
from twintide.core.state.snapshot import Snapshot

REMEMBERED = 128


class Conflict(TwintideError):
    """What the work was prepared from has changed. Nothing was swapped, and the work can be done again."""


def new_id() -> str:
    return secrets.token_hex(6)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Conflict(otherwise)


def swap(objects: Objects, change: Callable[[Manifest], Manifest], born: int | None = None) -> Snapshot:
    """Apply `change` exactly once, and return the manifest that it made.

    `change` only checks and patches, since it runs again whenever another swap gets in first. `born` is the birth
    time of the new objects that it names.
    """
    operation = new_id()
    sent: Manifest | None = None
    while True:
        stored = objects.store.read_manifest()
        current = load_model(Manifest, stored) if stored else Manifest()
        if sent and operation in current.operations:
            return Snapshot(objects, sent)
        if sent and current.version - sent.version >= REMEMBERED:
            raise Mishap("The store's reply was lost for too long to tell what happened. Run this again.")
        # While the manifest is unchanged, the last request may still land; so the same one is sent again.
        if not sent or current.version >= sent.version:
            require(born is None or born >= current.floor, "The work took so long that its files may be collected.")
            if (changed := change(current)) == current:
                return Snapshot(objects, current)
            sent = changed.but(version=current.version + 1, operations=(*current.operations, operation)[-REMEMBERED:])
        if objects.store.swap_manifest(stored, dump_model(sent)):
            return Snapshot(objects, sent)
