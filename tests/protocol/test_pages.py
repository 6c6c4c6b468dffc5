"""A paged map behaves as a dict does, and stays shallow in whatever order its keys come."""

import random

import pytest

from tests.support.memory import MemoryStore
from twintide.core.state.objects import Objects
from twintide.core.state.pages import Digest, Page

pytestmark = pytest.mark.usefixtures("small_pages")


class Numbers(Page[int, int]):
    @staticmethod
    def digest(value):
        return Digest(tags=frozenset(["rare"] * (value % 50 == 0)), spans={"value": (value, value)})


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_a_dict(seed):
    rng, objects, root, right = random.Random(seed), Objects(MemoryStore()), Numbers(), {}
    for step in range(60):
        keys = rng.sample(range(-300, 300), rng.choice([1, 5, 200]))
        changes = {key: None if rng.random() < step / 60 else rng.randrange(1000) for key in keys}
        root = objects.part(Numbers, objects.write(root.changed(objects, 0, changes), 0))
        right = {key: value for key, value in sorted((right | changes).items()) if value is not None}
        assert (list(root.find(objects)), root.count) == (list(right.items()), len(right))
        assert root.pick(objects, keys) == {key: right[key] for key in keys if key in right}
        found = root.find(objects, lambda digest: digest.tags or digest.spans["value"][0] < 20)
        assert dict(found) == {key: value for key, value in right.items() if value < 20 or value % 50 == 0}


@pytest.mark.parametrize("order", [sorted, reversed, lambda keys: random.Random(0).sample(keys, len(keys))])
def test_a_change_and_a_search_touch_few_pages(order):
    store = MemoryStore()
    objects, root = Objects(store, cache_bytes=0), Numbers()
    for key in order(range(1000)):
        before = len(store.objects)
        root = root.changed(objects, 0, {key: key})
        assert len(store.objects) - before <= 10
    for search in (
        lambda: root.pick(objects, [500]),
        lambda: dict(root.find(objects, lambda digest: digest.spans["value"][0] <= 500 <= digest.spans["value"][1])),
    ):
        store.fetched.clear()
        assert search() == {500: 500}
        assert len(store.fetched) <= 4
