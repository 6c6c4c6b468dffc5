"""A batch run's exclusive hold on a cut."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from twintide.core.errors import TwintideError
from twintide.core.protocol.background import every
from twintide.core.protocol.swap import new_id, swap
from twintide.core.state.manifest import Manifest, Pin
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import Snapshot

LEASE_MS = 60_000


class PinLost(TwintideError):
    def __init__(self) -> None:
        super().__init__("This batch run stalled until its lease lapsed, so it published nothing. Run it again.")


def take_pin(objects: Objects) -> Snapshot | None:
    """The snapshot at the cut, with the new pin in it; None while another run holds one."""
    lease = new_id()

    def take(manifest: Manifest) -> Manifest:
        now = objects.clock()
        if manifest.pin and manifest.pin.expires > now:
            return manifest
        assert manifest.definitions
        pin = Pin(
            id=lease,
            expires=now + LEASE_MS,
            born=max(now, manifest.floor),
            cut=manifest.head,
            definitions=manifest.definitions,
            speed=manifest.speed,
            histories=tuple(view.history for view in manifest.views.values() if view.history),
        )
        return manifest.but(pin=pin)

    snapshot = swap(objects, take)
    return snapshot if pin_of(snapshot).id == lease else None


def pin_of(pinned: Snapshot) -> Pin:
    assert pinned.manifest.pin
    return pinned.manifest.pin


def holds(pinned: Snapshot, manifest: Manifest) -> bool:
    return manifest.pin is not None and manifest.pin.id == pin_of(pinned).id


def require_pin(pinned: Snapshot, manifest: Manifest) -> None:
    if not holds(pinned, manifest):
        raise PinLost


def renew_pin(pinned: Snapshot) -> None:
    def renew(manifest: Manifest) -> Manifest:
        require_pin(pinned, manifest)
        return manifest.but(pin=pin_of(pinned).but(expires=pinned.objects.clock() + LEASE_MS))

    swap(pinned.objects, renew)


def release_pin(pinned: Snapshot) -> None:
    swap(pinned.objects, lambda manifest: manifest.but(pin=None) if holds(pinned, manifest) else manifest)


@contextmanager
def holding(pinned: Snapshot) -> Iterator[None]:
    """Keep a pin alive, and give it up afterwards."""

    def keep() -> None:
        # Publishing also ends a pin, so only the run itself can tell that one was lost.
        with suppress(PinLost):
            renew_pin(pinned)

    try:
        with every(LEASE_MS / 4000, keep):
            yield
    finally:
        release_pin(pinned)
