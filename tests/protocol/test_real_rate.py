"""The state that 4 commits and 52,000 events a second leave behind, written by the real code with no events in it.

It is a week's by default, and a year's under TWINTIDE_SOAK. The bounds are the same.
"""

import os
import time
from datetime import UTC, datetime

import pytest

from tests.protocol.example import event
from tests.support.meter import metered
from tests.support.world import World, events_source
from twintide.core.archive import archive_name
from twintide.core.plan import rejects_name
from twintide.core.protocol import fold
from twintide.core.protocol.catalog import cataloguing
from twintide.core.protocol.collect import MS_A_KEY, collect
from twintide.core.protocol.retain import retain
from twintide.core.protocol.swap import swap
from twintide.core.state.catalog import ArchiveFile
from twintide.core.state.manifest import Segment
from twintide.core.state.objects import new_key
from twintide.core.state.parts import Entry, Piece, Tally, Tile
from twintide.serving import Reader

SOAK = bool(os.environ.get("TWINTIDE_SOAK"))
DAYS = 365 if SOAK else 7
TILES_AN_HOUR = 64
MOST_BYTES = 600_000
NOW = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp())
HOURLY = "SELECT date_trunc('hour', ts) AS hour, k, count(*) AS n FROM events GROUP BY ALL"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    source = events_source({"k": "string"}, period="hour", retention="3650d")
    world = World(tmp_path_factory.mktemp("old"), {"events": source}, {"hourly": HOURLY})
    world.time = NOW * 1000
    for day in range(DAYS):
        _add_day(world, NOW - (DAYS - day) * 86_400)
    world.upkeep()
    return world


def _add_day(world, start):
    """A full archive file for each minute, and a batch segment for each hour."""
    snapshot, objects = world.snapshot(), world.objects
    manifest, born, head = snapshot.manifest, start * 1000, snapshot.manifest.head + 1440 * 240
    clock = snapshot.definitions.clock("events")
    files = {}
    for minute in range(1440):
        first, hour = manifest.head + 240 * minute + 1, start + minute // 60 * 3600
        name, periods = archive_name(manifest, "events", born + minute * 60_000), (hour - 7200, hour - 3600, hour)
        files[first] = ArchiveFile(
            name=name, first=first, last=first + 239, records=3_120_000, clock=clock, periods=periods
        )
    histories = {}
    for view, tally in [("hourly", Tally()), (rejects_name("events"), Tally(read=187_200_000))]:
        entries = {}
        for hour in range(start, start + 86_400, 3600):
            bounds = {"k1": ("a", "b", False), "__period": (hour, hour, False)}
            count = TILES_AN_HOUR * (view == "hourly")
            tiles = tuple(Tile(key=new_key(born), relation=0, rows=1, size=1, bounds=bounds) for _ in range(count))
            world.store.put({tile.key: b"" for tile in tiles})
            piece = objects.write(Piece(periods={hour: tally}, tiles=tiles), born)
            entries[hour] = Entry(cut=head, basis=manifest.views[view].basis, piece=piece, tally=tally)
        histories[view] = objects.write(snapshot.history(view).revised(objects, born, entries), born)
    switch = cataloguing(snapshot, "events", files, born)
    swap(objects, lambda manifest: switch(manifest).with_histories(histories).but(head=head, sealed=head))


def test_the_daily_work_costs_little(world):
    def read(start):
        return Reader(world.objects).view("hourly", where={"k": "z"}, start=start, end=start).rows.num_rows

    def seals():
        for _ in range(130):
            world.commit(event(at="12:00:00", k="z"))
            yield metered(world, world.seal)[1]

    costs = {
        "commit": metered(world, lambda: world.commit(event(k="z")))[1],
        "seal": max(seals(), key=lambda cost: cost["bytes"]),
    }
    while retain(world.objects, world.cluster) or world.fold():
        pass
    costs["idle upkeep"] = metered(world, lambda: retain(world.objects, world.cluster))[1]
    costs["batch run"] = metered(world, world.batch, memory=True)[1]
    found, costs["read of today"] = metered(world, lambda: read("2026-01-01"))
    nothing, costs["read of an old day"] = metered(world, lambda: read("2025-12-25"))
    print(*(f"{name}: {dict(cost)}" for name, cost in costs.items()), sep="\n")
    assert (found, nothing, world.rows("SELECT n FROM hourly WHERE k = 'z'")) == (1, 0, [(131,)])
    assert all(cost["bytes"] < MOST_BYTES and cost["memory"] < 10 << 20 for cost in costs.values())
    assert costs["read of today"]["gets"] <= 5 and costs["read of an old day"]["gets"] <= 5


def test_a_pass_of_collection_holds_little_and_waits_in_proportion(world):
    before = len(world.store.objects)
    world.time += 86_400_000
    started = time.process_time()
    assert collect(world.objects, world.cluster)
    seconds = time.process_time() - started
    world.time += 86_400_000
    _, cost = metered(world, lambda: collect(world.objects, world.cluster), memory=True)
    live = world.snapshot().manifest.garbage.live
    print(f"collection of {live:,} keys: {seconds:.1f} s of CPU, {dict(cost)}")
    assert DAYS * 24 * TILES_AN_HOUR < len(world.store.objects) < before
    # The cache is the constant; the test store's own list of keys is part of the rest.
    assert cost["memory"] < (128 << 20) + 40 * live
    world.time += MS_A_KEY * live - 1
    assert not collect(world.objects, world.cluster)


def test_one_fold_every_twelve_commits_keeps_up():
    """Segments don't shrink here, which is the worst case. Under TWINTIDE_SOAK this is a week with no batch run."""
    segments, most = [], 0
    for tick in range(7 * 28_800 if SOAK else 2000):
        segments += [Segment(index="", after=n, last=n + 1, size=400_000) for n in range(12 * tick, 12 * tick + 12)]
        most = max(most, len(segments))
        if inputs := fold._worth_folding(segments, fold.FAN_IN):
            start, size = segments.index(inputs[0]), sum(each.size for each in inputs)
            segments[start : start + len(inputs)] = [inputs[0].but(last=inputs[-1].last, size=size)]
    print(f"at most {most} segments")
    assert most <= 50


def test_a_seal_passes_its_bound_without_pages(tmp_path, monkeypatch):
    monkeypatch.setattr("twintide.core.state.pages.ROOT_ENTRIES", 10**9)
    world = World(tmp_path, {"events": events_source({"k": "string"}, period="hour")}, {"hourly": HOURLY})
    for day in (2, 1):
        _add_day(world, NOW - day * 86_400)
    world.commit(event())
    assert metered(world, world.seal)[1]["bytes"] > MOST_BYTES
