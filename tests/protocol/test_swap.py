"""A swap happens exactly once, whatever becomes of its reply."""

import pytest

from tests.support.memory import MemoryStore
from twintide.core.errors import TwintideError
from twintide.core.protocol.swap import REMEMBERED, swap
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import read_snapshot


def advance(manifest):
    return manifest.but(head=manifest.head + 1)


def losing_a_reply(others):
    """A store whose first swap lands, and is reported as failed after that many other swaps."""
    objects = Objects(MemoryStore())

    def lose(old, new):
        del objects.store.swap_manifest
        objects.store.swap_manifest(old, new)
        for _ in range(others):
            swap(objects, advance)
        return False

    objects.store.swap_manifest = lose
    return objects


@pytest.mark.parametrize("others", [0, 1, REMEMBERED - 1])
def test_a_lost_reply_gives_the_manifest_that_the_swap_made(others):
    objects = losing_a_reply(others)
    assert swap(objects, advance).manifest.head == 1
    assert read_snapshot(objects).manifest.head == 1 + others


def test_a_swap_that_is_forgotten_is_not_made_again():
    objects = losing_a_reply(REMEMBERED)
    with pytest.raises(TwintideError, match="lost for too long"):
        swap(objects, advance)
    assert read_snapshot(objects).manifest.head == 1 + REMEMBERED
