"""One actor's way to the store and the cluster. At every call the others may run, and a fault may strike."""

from collections import Counter

from tests.support.memory import LocalCluster
from twintide.core.state.objects import Objects

TICK_MS = 100
START_MS = 1_800_000_000_000
MOST_SKEW_MS = 15 * 60_000


class Crash(BaseException):
    """The process dies, so none of its handlers may catch this."""


class Network:
    """What the machines share: the store, the archive, time, and the luck of the run."""

    def __init__(self, rng, baton, store, log, faults):
        self.rng, self.baton, self.store, self.log, self.faults = rng, baton, store, log, set(faults)
        self.files = {}
        self.jumped = 0
        self.in_flight = []
        """Swaps that their senders took for failed, and that may still land."""
        self.struck = Counter()

    def time(self):
        return START_MS + self.baton.now * TICK_MS + self.jumped

    def strikes(self, fault, chance):
        if hit := fault in self.faults and self.rng.random() < chance:
            self.struck[fault] += 1
        return hit

    def step(self, stall=0.01):
        """`stall` is the chance of a pause in which the others get whole operations done."""
        self.baton.sleep(
            self.rng.choice([30, 100, 100, 300, 900]) if self.strikes("stall", stall) else self.rng.randint(1, 2)
        )
        if self.in_flight and self.rng.random() < 0.3:
            self.store.swap_manifest(*self.in_flight.pop(0))
        if self.strikes("crash", 0.012):
            raise Crash


class Machine:
    def __init__(self, network):
        rng = network.rng
        skew = rng.randint(-MOST_SKEW_MS, MOST_SKEW_MS) if network.strikes("skew", 0.3) else 0
        self.store = _Store(network)
        self.objects = Objects(self.store, rng.choice([0, 1 << 20]), lambda: network.time() + skew)
        self.cluster = _Cluster(network, self.objects)


class _Store:
    def __init__(self, network):
        self._network, self._real = network, network.store
        self.seen = None
        """The manifest that this machine read last."""

    def create(self):
        pass

    def put(self, objects):
        self._network.step()
        if self._network.strikes("crash", 0.01):
            self._real.put(dict(list(objects.items())[::2]))
            raise Crash
        self._real.put(objects)
        self._network.step(stall=0.1)

    def get(self, keys):
        self._network.step()
        return self._real.get(keys)

    def scan_keys(self):
        self._network.step(stall=0.1)
        return self._real.scan_keys()

    def delete(self, keys):
        self._network.step(stall=0.1)
        self._real.delete(keys)

    def read_manifest(self):
        self._network.step()
        self.seen = self._real.read_manifest()
        return self.seen

    def swap_manifest(self, old, new):
        network = self._network
        network.step(stall=0.03)
        if network.strikes("late request", 0.1):
            network.in_flight.append((old, new))
            return False
        swapped = self._real.swap_manifest(old, new)
        network.step(stall=0.03)
        return swapped and not network.strikes("lost reply", 0.2)


class _Cluster(LocalCluster):
    def __init__(self, network, objects):
        super().__init__(objects, network.log, network.files, slots=network.rng.choice([1, 1, 2]))
        self._network = network

    def map(self, task, items, shelf=None):
        self._network.step(stall=0.1)
        results = []
        for item in items:
            # Batches and shares are iterators, which a second attempt has to get afresh.
            kept = None if isinstance(item, list) else list(item)
            attempts = 1 + self._network.strikes("repeated task", 0.15)
            outputs = [self.call(task, item if kept is None else iter(kept)) for _ in range(attempts)]
            results.append(self._network.rng.choice(outputs))
        return results

    def copy_range(self, offsets, commit, name):
        self._network.step(stall=0.1)
        return super().copy_range(offsets, commit, name)

    def rewrite(self, files, task, tasks, name):
        records = super().rewrite(files, task, tasks, name)
        self._network.step(stall=0.1)
        return records

    def list_files(self):
        self._network.step()
        return super().list_files()

    def delete_file(self, name):
        self._network.step()
        super().delete_file(name)
