"""What every store must do."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.support.memory import MemoryStore
from tests.support.servers import drop_store
from twintide.core.store.address import Address
from twintide.infra.services.hbase import HBASE


@pytest.fixture(params=["memory", "sqlite", pytest.param("hbase", marks=pytest.mark.servers)])
def unmade(request, tmp_path):
    name = f"test_{uuid4().hex[:12]}"
    if request.param == "hbase":
        request.addfinalizer(lambda: drop_store(name))
        return Address(project=name, thrift=(HBASE.url,)).open()
    file = tmp_path / "a b?#%" / "store.sqlite"
    return Address(project=name, file=str(file)).open() if request.param == "sqlite" else MemoryStore()


@pytest.fixture
def store(unmade):
    unmade.create()
    return unmade


def test_a_store_that_was_never_made_reads_as_empty(unmade):
    assert (unmade.read_manifest(), unmade.get(["a"]), list(unmade.scan_keys())) == (None, {}, [])


def test_making_a_store_again_or_at_once_keeps_what_it_has(unmade):
    def make_and_write(key):
        unmade.create()
        unmade.put({key: b"kept"})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(make_and_write, "abcd"))
    assert unmade.get("abcd") == dict.fromkeys("abcd", b"kept")


def test_objects_of_any_size_come_back_whole(store):
    objects = {f"size{size}": random.Random(size).randbytes(size) for size in (0, 1, 4 << 20, (4 << 20) + 1, 25 << 20)}
    store.put(objects)
    assert store.get([*objects, "absent"]) == objects
    assert store.get([]) == {}


def test_many_keys_are_listed_and_deleted(store):
    keys = [f"{n:05}" for n in range(12_000)]
    store.put({key: key.encode() for key in keys})
    assert store.swap_manifest(None, b"manifest")
    assert sorted(store.scan_keys()) == keys
    store.delete([*keys[100:], "absent"])
    assert sorted(store.scan_keys()) == keys[:100]
    assert store.get(keys[:200]) == {key: key.encode() for key in keys[:100]}
    assert store.read_manifest() == b"manifest"


def test_the_manifest_swaps_only_from_its_current_value(store):
    assert not store.swap_manifest(b"other", b"first")
    assert store.swap_manifest(None, b"first")
    assert not store.swap_manifest(None, b"second")
    assert not store.swap_manifest(b"firs", b"second")
    assert store.swap_manifest(b"first", b"second")
    assert store.read_manifest() == b"second"


def test_racing_swaps_lose_no_update(store):
    def add_one(_):
        while not store.swap_manifest(old := store.read_manifest(), b"%d" % (int(old or 0) + 1)):
            pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(200)))
    assert store.read_manifest() == b"200"


def test_a_forked_child_reads_and_leaves_the_parent_its_connection(store):
    store.put({"a": b"1"})
    if (child := os.fork()) == 0:
        try:
            os._exit(store.get(["a"]) != {"a": b"1"})
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert store.get(["a"]) == {"a": b"1"}
