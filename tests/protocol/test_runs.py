"""What a batch run reads, what it publishes, and when it must not."""

import pyarrow as pa
import pytest

from tests.protocol.example import DAILY, by_day, day, event, project, settled
from twintide.batch.run import run_pinned
from twintide.batch.scope import Request
from twintide.core.errors import TwintideError
from twintide.core.protocol.pin import LEASE_MS, PinLost, holding, take_pin


@pytest.fixture
def world(tmp_path):
    """Three days in an archive file each, with an event and its copy."""
    world = project(tmp_path, id="id", daily=DAILY, other=DAILY)
    for on in (1, 2, 3):
        world.commit(event(on, id=on), event(on, id=on))
        world.seal()
    return world


def files(world):
    return [file.name for file in world.snapshot().catalog("events").files]


def test_a_run_reads_only_the_files_of_dirty_periods(world):
    world.batch()
    world.cluster.scanned.clear()
    assert world.batch().published == {}
    world.commit(event(2, id=9))
    [tally] = world.batch().published["events"].values()
    assert (tally.read, tally.duplicate) == (3, 1)
    assert set(world.cluster.scanned) == set(files(world)[1::2])


def test_a_backfill_touches_only_its_days(world):
    world.batch(days=(day(2), day(3)))
    assert set(world.cluster.scanned) == set(files(world)[1:])
    assert by_day(world) == by_day(world, "other") == {1: 2, 2: 1, 3: 1}


def test_a_backfill_touches_only_its_views(world):
    world.batch(days=(day(1), day(3)), views=("other",))
    assert (by_day(world), settled(world)) == ({1: 2, 2: 2, 3: 2}, False)
    assert (by_day(world, "other"), settled(world, "other")) == ({1: 1, 2: 1, 3: 1}, True)
    world.batch()
    assert (by_day(world), world.counts()["duplicate"]) == ({1: 1, 2: 1, 3: 1}, 3)


def test_a_backfill_leaves_the_other_days_of_a_shared_file(tmp_path):
    world = project(tmp_path, id="id")
    world.commit(*(event(on, id=on) for on in (1, 1, 2, 2)))
    world.batch(days=(day(1), day(1)))
    assert (by_day(world), world.counts()["read"]) == ({1: 1, 2: 2}, 4)


@pytest.mark.parametrize(
    "damage",
    [
        lambda rows: rows.slice(1),
        lambda rows: pa.concat_tables([rows, rows]),
        lambda rows: rows.drop_columns("commit").append_column("commit", pa.repeat(99, rows.num_rows)),
    ],
    ids=["short", "long", "another's"],
)
def test_a_damaged_archive_file_publishes_nothing(world, damage):
    name, before = files(world)[1], world.snapshot().manifest
    whole = world.cluster.files[name]
    world.cluster.files[name] = damage(whole)
    with pytest.raises(TwintideError, match=f"{name} has . records, and should have 2"):
        world.batch()
    after = world.snapshot().manifest
    assert (after.views, after.speed, after.pin) == (before.views, before.speed, None)
    world.cluster.files[name] = whole
    world.batch()
    assert by_day(world) == {1: 1, 2: 1, 3: 1}


def test_a_pin_is_exclusive_until_it_lapses(world):
    stalled = take_pin(world.objects)
    assert take_pin(world.objects) is None
    world.time += LEASE_MS
    assert take_pin(world.objects)
    with pytest.raises(PinLost):
        run_pinned(stalled, world.cluster, Request())
    assert by_day(world) == {1: 2, 2: 2, 3: 2}


@pytest.mark.parametrize(("lapsed", "message"), [(True, "lease lapsed"), (False, "The archive has no")])
def test_a_missing_file_is_blamed_on_the_pin_only_if_that_was_lost(world, monkeypatch, lapsed, message):
    def gone(names):
        if lapsed:
            world.time += LEASE_MS + 1
            assert take_pin(world.objects)
        world.cluster.files.clear()
        return read(names)

    read, pinned = world.cluster._read, take_pin(world.objects)
    monkeypatch.setattr(world.cluster, "_read", gone)
    with pytest.raises(TwintideError, match=message), holding(pinned):
        run_pinned(pinned, world.cluster, Request())


def test_commits_after_the_cut_stay_with_the_stream(world):
    world.commit(event(1, id=4))
    pinned = take_pin(world.objects)
    world.commit(event(1, id=5))
    run_pinned(pinned, world.cluster, Request())
    assert (by_day(world), settled(world)) == ({1: 3, 2: 1, 3: 1}, False)


def test_a_rebuild_keeps_a_file_that_is_sealed_while_it_publishes(world, monkeypatch):
    world.apply(timezone="Asia/Shanghai")
    pinned = take_pin(world.objects)
    world.commit(event(4, id=4))

    def after_a_seal(old, new):
        monkeypatch.undo()
        assert world.seal()
        return world.store.swap_manifest(old, new)

    monkeypatch.setattr(world.store, "swap_manifest", after_a_seal)
    run_pinned(pinned, world.cluster, Request())
    world.batch()
    assert (by_day(world), len(files(world))) == ({1: 1, 2: 1, 3: 1, 4: 1}, 4)
