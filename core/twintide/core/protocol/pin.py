"""A batch run's exclusive hold on a cut."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from twintide.core.errors import Outage, TwintideError
from twintide.core.protocol.background import every
from twintide.core.protocol.swap import Conflict, new_id, swap
from twintide.core.state.history import History
from twintide.core.state.manifest import Manifest, Pin
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import Snapshot, read_snapshot

LEASE_MS = 60_000
Change = Callable[[Manifest], Manifest]


class PinLost(TwintideError):
    def __init__(self) -> None:
        super().__init__("This batch run stalled until its lease lapsed, so it published nothing. Run it again.")


def take_pin(objects: Objects) -> Snapshot | None:
    """The snapshot at the cut, with the new pin in it; None while another run holds one."""
    lease = new_id()

    def take(manifest: Manifest) -> Manifest:
        now = objects.clock()
        if manifest.pin and manifest.pin.live(now):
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


def swap_pinned(pinned: Snapshot, prepare: Callable[[Snapshot], Change]) -> Snapshot:
    """Swap under the pin. The change is prepared from the newest snapshot, and again whenever it meets a conflict."""

    def guarded(change: Change, manifest: Manifest) -> Manifest:
        require_pin(pinned, manifest)
        return change(manifest)

    while True:
        current = read_snapshot(pinned.objects)
        require_pin(pinned, current.manifest)
        with suppress(Conflict):
            return swap(pinned.objects, partial(guarded, prepare(current)), pin_of(pinned).born)


def replace_histories(pinned: Snapshot, histories: Mapping[str, History]) -> None:
    """Unless the project was applied meanwhile, which may have changed a view or its retention."""
    keys = pinned.objects.write_all(histories, pin_of(pinned).born)

    def switch(manifest: Manifest) -> Manifest:
        return manifest.with_histories(keys) if manifest.definitions == pinned.manifest.definitions else manifest

    swap_pinned(pinned, lambda _: switch)


def renew_pin(pinned: Snapshot) -> None:
    def renew(manifest: Manifest) -> Manifest:
        require_pin(pinned, manifest)
        return manifest.but(pin=pin_of(pinned).but(expires=pinned.objects.clock() + LEASE_MS))

    swap(pinned.objects, renew)


def release_pin(pinned: Snapshot) -> None:
    swap(pinned.objects, lambda manifest: manifest.but(pin=None) if holds(pinned, manifest) else manifest)


@contextmanager
def relying_on(pinned: Snapshot) -> Iterator[None]:
    """What a lost pin had kept may be gone. Then the loss is the cause of a failure, and a new pin cures it."""
    try:
        yield
    except TwintideError as error:
        if not isinstance(error, Outage | PinLost):
            require_pin(pinned, read_snapshot(pinned.objects).manifest)
        raise


@contextmanager
def holding(pinned: Snapshot) -> Iterator[None]:
    """Keep a pin alive, and give it up afterwards."""

    def keep() -> None:
        # Publishing also ends a pin, so only the run itself can tell that one was lost.
        with suppress(PinLost):
            renew_pin(pinned)

    try:
        with every(LEASE_MS / 4000, keep), relying_on(pinned):
            yield
    finally:
        release_pin(pinned)
