"""The HBase store when connections fail."""

from contextlib import closing

import pytest

from tests.support.relay import Relay
from twintide.core.protocol.swap import swap
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import read_snapshot
from twintide.core.store.hbase import HBaseStore
from twintide.infra.services.hbase import HBASE

pytestmark = pytest.mark.servers


@pytest.fixture
def relay():
    with closing(Relay(HBASE.url)) as relay:
        yield relay


@pytest.fixture
def store(site, relay):
    HBaseStore([HBASE.url], site.name).create()
    store = HBaseStore([relay.address], site.name, timeout=5)
    store.put({"a": b"first", "b": b"second"})
    return store


def test_a_closed_idle_socket_costs_no_answer(store, relay):
    relay.cut()
    assert store.get(["a"]) == {"a": b"first"}


def test_a_reply_that_comes_after_its_time_out_answers_no_other_request(store, relay):
    relay.delay_next_reply = True
    assert store.get(["a"]) == {"a": b"first"}
    assert not relay.delay_next_reply
    assert store.get(["b"]) == {"b": b"second"}


def test_a_swap_whose_reply_is_lost_happens_once(store, relay):
    objects = Objects(store)
    relay.drop_reply_to = b"checkAndPut"
    assert swap(objects, lambda manifest: manifest.but(head=manifest.head + 1)).manifest.head == 1
    assert relay.drop_reply_to is None
    assert read_snapshot(objects).manifest.head == 1


def test_another_gateway_takes_over(site, store, relay):
    both = HBaseStore([relay.address, HBASE.url], site.name)
    assert both.get(["a"]) == {"a": b"first"}
    relay.close()
    assert both.get(["b"]) == {"b": b"second"}
