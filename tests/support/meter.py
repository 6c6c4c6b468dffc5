"""What a piece of work costs the process that does it."""

import tracemalloc
from collections import Counter

from twintide.core.state.objects import Objects


class Meter:
    """A store that counts what passes through it."""

    def __init__(self, store):
        self._store = store
        self.cost = Counter()

    def __getattr__(self, name):
        return getattr(self._store, name)

    def get(self, keys):
        found = self._store.get(keys)
        self.cost.update(gets=1, objects=len(found), bytes=sum(map(len, found.values())))
        return found

    def put(self, objects):
        self.cost.update(bytes=sum(map(len, objects.values())))
        self._store.put(objects)

    def read_manifest(self):
        stored = self._store.read_manifest()
        self.cost.update(gets=1, bytes=len(stored or b""))
        return stored

    def swap_manifest(self, old, new):
        self.cost.update(bytes=len(old or b"") + len(new))
        return self._store.swap_manifest(old, new)


def metered(world, work, *, memory=False):
    """The result and the cost of work that starts with nothing cached. What tasks read and write is not counted."""
    meter, usual = Meter(world.store), world.objects
    world.objects = Objects(meter, clock=usual.clock)
    if memory:
        tracemalloc.start()
    try:
        result = work()
        if memory:
            meter.cost["memory"] = tracemalloc.get_traced_memory()[1]
        return result, meter.cost
    finally:
        tracemalloc.stop()
        world.objects = usual
