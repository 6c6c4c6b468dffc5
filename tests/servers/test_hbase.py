"""The HBase store when connections fail."""

from contextlib import closing
from threading import Timer

import pytest

from tests.support.relay import REPLIES, REQUESTS, Relay
from twintide.core.errors import Outage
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
    store = HBaseStore([relay.address], site.name)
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
    lost = []

    def lose_the_first_reply(link, request):
        if b"checkAndPut" in request and not lost:
            lost.append(request)
            link.before_reply.append(link.cut)

    relay.on_request = lose_the_first_reply
    assert swap(objects, lambda manifest: manifest.but(head=manifest.head + 1)).manifest.head == 1
    assert lost
    assert read_snapshot(objects).manifest.head == 1


def freeze(relay):
    relay.delay = 600


def half_close(direction):
    def harm(relay):
        relay.on_request = lambda link, _: link.half_close(direction)

    return harm


@pytest.mark.parametrize("harm", [Relay.close, freeze, half_close(REQUESTS), half_close(REPLIES)])
def test_another_gateway_takes_over_and_keeps_the_work(site, store, relay, harm):
    both, asked = HBaseStore([relay.address, HBASE.url], site.name), []
    assert both.get(["a"]) == {"a": b"first"}
    harm(relay)
    assert both.get(["b"]) == {"b": b"second"}
    relay.on_request = lambda _, request: asked.append(request)
    assert (both.get(["a"]), asked) == ({"a": b"first"}, [])


def test_a_reader_is_told_that_its_only_gateway_is_silent(store, relay):
    freeze(relay)
    with pytest.raises(Outage, match=f"{relay.address} took a request, and didn't answer in time"):
        store.get(["a"])


def test_an_executor_waits_from_its_first_request(site, store, relay):
    relay.refusing = True
    Timer(1, setattr, (relay, "refusing", False)).start()
    assert HBaseStore([relay.address], site.name, patience=120).get(["a"]) == {"a": b"first"}
