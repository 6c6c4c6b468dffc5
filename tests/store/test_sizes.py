"""No cell and no message passes HBase's limits. The gateway here is a stand-in that refuses any that does."""

import random
from collections import defaultdict
from types import SimpleNamespace

import pytest

from tests.support.world import World, events_source
from twintide.core.errors import Outage
from twintide.core.store.hbase import HBaseStore

CELL, MESSAGE = 10 << 20, 100 << 20


class Gateway:
    def __init__(self):
        self.cells = defaultdict(dict)
        self.client = self
        self.sends_left = -1

    def table(self, _):
        return self

    def row(self, *_):
        return {}

    def rows(self, rows, columns):
        def chosen(row):
            return {name: cell for name, cell in self.cells[row].items() if name in columns or name[:1] in columns}

        return self._checked([(row, cells) for row in rows if (cells := chosen(row))])

    def batch(self):
        rows = []
        return SimpleNamespace(put=lambda *row: rows.append(row), send=lambda: self._send(rows))

    def checkAndPut(self, _table, row, column, old, put, _attributes):
        if same := self.cells[row].get(column) == old:
            self._send([(row, {column: put.value})])
        return same

    def _send(self, rows):
        if not self.sends_left:
            raise Outage("The gateway is gone.")
        self.sends_left -= 1
        for row, cells in self._checked(rows):
            self.cells[row] |= cells

    def _checked(self, rows):
        sizes = [len(cell) for _, cells in rows for cell in cells.values()]
        assert max(sizes, default=0) < CELL, "a cell is too large"
        assert sum(sizes) < MESSAGE, "a message is too large"
        return rows


@pytest.fixture
def gateway():
    return Gateway()


@pytest.fixture
def store(gateway, monkeypatch):
    monkeypatch.setattr(HBaseStore, "_call", lambda _, request, **__: request(gateway))
    return HBaseStore(["127.0.0.1:1"], "test")


@pytest.mark.parametrize(("count", "size"), [(1, 130 << 20), (70, 2 << 20), (3, 0), (3, 1 << 20)])
def test_objects_of_any_size_fit(store, count, size):
    value = random.Random(size).randbytes(size)
    objects = {f"key{n}": value for n in range(count)}
    store.put(objects)
    assert store.get([*objects, "absent"]) == objects


def test_half_an_object_is_listed_for_collection_and_never_read(store, gateway):
    gateway.sends_left = 1
    with pytest.raises(Outage):
        store.put({"key": bytes(20 << 20)})
    assert (store.get(["key"]), b"k:" in gateway.cells[b"key"]) == ({}, True)


def test_keys_and_values_of_15_megabytes_go_through_both_layers(tmp_path, store):
    """They sort next to each other among many short ones, so they share a tile."""
    views = {"latest": "SELECT k, count(*) AS n, max(k) AS again FROM events GROUP BY k"}
    world = World(tmp_path, {"events": events_source({"k": "string"})}, views, store)
    world.cluster.slots = 1
    text = random.Random(0).randbytes(7_500_000).hex()
    keys = [*(f"z{n}{text}" for n in range(4)), *map(str, range(4000))]
    world.commit(*({"ts": "2026-01-01T00:00:00Z", "k": k} for k in keys))
    for step in (lambda: None, world.batch):
        step()
        assert sorted(world.rows("FROM latest")) == sorted((k, 1, k) for k in keys)
