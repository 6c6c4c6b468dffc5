"""What could grow without bound when something is stuck, wrong or huge."""

import json

import pytest

from tests.protocol.example import COLUMNS, DAILY, by_day, day, diff, event, gaps, project
from tests.support.meter import metered
from tests.support.world import World, events_source
from twintide.core.errors import TwintideError
from twintide.core.inputs.landing import RENAME_SECONDS
from twintide.core.protocol import bases, compact, fold, limits, seal
from twintide.core.protocol.collect import named_keys
from twintide.core.protocol.commit import Writer
from twintide.core.protocol.gaps import accept
from twintide.core.protocol.pin import take_pin
from twintide.core.state import tiles
from twintide.core.state.parts import Range
from twintide.serving import Reader
from twintide.streaming.files import FileFeed

TOTALS = "SELECT k, count(*) AS n, count(DISTINCT v) AS kinds FROM events GROUP BY k"
YEAR_MS = 365 * 86_400_000


def cold_read(world, view, **selection):
    return metered(world, lambda: Reader(world.objects).view(view, **selection))[1]


def garbage(world):
    for _ in range(3):
        world.collect()
    return len(world.store.objects.keys() - set(named_keys(world.snapshot())))


def landed(root):
    (root / "in").mkdir()
    source = {key: value for key, value in events_source(COLUMNS).items() if key != "kafka"}
    return World(root, {"events": source | {"files": "in/*"}}, {"daily": DAILY})


def land(world, name, *events):
    (world.root / "in" / name).write_text("".join(json.dumps(each) + "\n" for each in events))


def test_twenty_thousand_partitions_fit_and_ten_times_as_many_are_refused(tmp_path):
    world = project(tmp_path)
    writer = Writer.claim(world.objects)

    def commit(partitions):
        end = dict.fromkeys(range(partitions), 10**12)
        writer.commit({}, writer.snapshot.born(), {"events": Range(topic="events", topic_id="id", start={}, end=end)})

    commit(20_000)
    stored = world.store.manifest
    assert len(stored) < 500_000
    with pytest.raises(TwintideError, match="limit of 2,097,152 bytes, with 0 speed segments, 200,000 partitions"):
        commit(200_000)
    assert world.store.manifest == stored


def test_a_full_manifest_takes_no_commit_and_no_view_until_it_is_folded(tmp_path, monkeypatch):
    world = project(tmp_path)
    for _ in range(50):
        world.commit(event())
    monkeypatch.setattr(limits, "MOST_MANIFEST_BYTES", len(world.store.manifest) - 300)
    for more in (lambda: world.commit(event()), lambda: world.apply(views={"daily": DAILY, "again": DAILY})):
        with pytest.raises(TwintideError, match=r"speed segments.*`twintide upkeep`"):
            more()
    world.upkeep()
    world.commit()
    assert by_day(world) == {1: 51}


def test_a_view_takes_under_200_bytes_of_the_manifest(tmp_path):
    sizes = []
    for count in (1, 21):
        world = project(tmp_path / str(count), **{f"view_number_{n}": DAILY for n in range(count)})
        world.commit(event())
        world.batch()
        assert take_pin(world.objects)
        sizes.append(len(world.store.manifest))
    assert sizes[1] - sizes[0] < 20 * 200


def test_one_giant_group_is_many_small_tiles_that_other_views_never_decode(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_BYTES", 1000)
    world = project(tmp_path, daily=DAILY, totals=TOTALS)
    world.commit(*(event(k="hot", v=n) for n in range(20_000)))
    assert cold_read(world, "daily")["bytes"] < 6000
    for step in (lambda: None, world.batch):
        step()
        assert garbage(world) <= 5
        assert (world.rows("FROM totals"), diff(world, "totals")) == ([("hot", 20_000, 20_000)], [])
        listed = world.snapshot().speed_pieces("totals") or world.snapshot().batch_pieces(
            world.snapshot().history("totals"), world.snapshot().periods("totals")
        )
        assert max(tile.size for piece in listed for tile in piece.tiles) < 3000


@pytest.mark.usefixtures("small_pages")
def test_while_sealing_is_stuck_readers_pay_nothing_and_afterwards_all_is_sealed(tmp_path, monkeypatch):
    monkeypatch.setattr(fold, "BACKLOG_LINKS", 2)
    monkeypatch.setattr(seal, "MOST_INPUTS", 45)
    world, costs = project(tmp_path), []
    for number in range(1, 97):
        world.commit(event(1 + number % 2))
        if number % 8 == 0:
            world.fold()
            costs.append(cold_read(world, "daily")["bytes"])
    assert max(costs[6:]) < max(costs[:6]) + 500
    assert garbage(world) <= 5
    assert world.seal() and garbage(world) <= 5
    world.batch()
    assert [file.records for file in world.snapshot().catalog("events").files] == [45, 45, 6]
    assert by_day(world) == {1: 48, 2: 48}


def test_a_loss_at_every_seal_leaves_few_gaps_that_name_every_period(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_GAPS", 3)
    world = project(tmp_path)
    for on in range(1, 9):
        world.commit(event(on))
        world.log.drop_all("events")
        world.seal()
    assert gaps(world) == [("stale", 1, 1), ("stale", 2, 2), ("stale", 3, 8)]
    assert world.batch().problems and by_day(world) == dict.fromkeys(range(1, 9), 1)
    accept(world.objects, "events", None, recompute=True)
    assert gaps(world) == [("lost", 1, 1), ("lost", 2, 2), ("lost", 3, 8)]


def test_a_folder_full_of_stopped_files_is_reported_in_brief(tmp_path):
    world = landed(tmp_path)
    for on in (1, 2):
        for n in range(50):
            land(world, f"{n:02}", event(on, id=n))
        world.commit()
    details = [gap.detail for gap in world.reader.view("daily").gaps]
    assert (len(details), "30 more files can't be read on." in details, by_day(world)) == (21, True, {1: 50})


@pytest.mark.usefixtures("small_pages")
def test_files_that_went_long_ago_leave_memory_and_are_still_never_read_twice(tmp_path):
    world = landed(tmp_path)
    writer = Writer.claim(world.objects)
    feed = FileFeed(writer, world.cluster, tmp_path, "events")
    for n in range(30):
        world.time += RENAME_SECONDS * 600
        for old in (tmp_path / "in").iterdir():
            old.unlink()
        land(world, f"{n:02}", event(id=n))
        assert list(feed.commits(complete=True)) == [1]
        assert len(feed.landing.files) <= 3
    land(world, "03", event(id=3), event(2))
    land(world, "renamed", event(id=28))
    assert list(feed.commits(complete=True)) == [1]
    assert garbage(world) <= 5
    land(world, "04", event(id=4))
    world.commit()
    assert by_day(world) == {1: 30, 2: 1}


def test_a_clock_far_ahead_blocks_neither_batch_runs_nor_collection(tmp_path):
    world = project(tmp_path)
    world.time += YEAR_MS
    world.collect()
    assert take_pin(world.objects) and Writer.claim(world.objects)
    world.time -= YEAR_MS
    Writer.claim(world.objects, displace=False)
    assert take_pin(world.objects)
    world.time += 61_000
    for _ in range(8):
        world.commit(event())
    world.batch()
    world.batch(days=(day(1), day(1)))
    world.collect()
    assert (garbage(world) <= 5, by_day(world)) == (True, {1: 8})


@pytest.mark.usefixtures("small_pages")
def test_bases_answer_for_their_periods_until_a_late_event_outdates_them(tmp_path):
    world = project(tmp_path, totals=TOTALS)
    world.commit(*(event(on, k="a", v=on % 7) for on in range(1, 32)))
    world.batch()

    def pieces():
        snapshot = world.snapshot()
        return len(snapshot.batch_pieces(snapshot.history("totals"), snapshot.periods("totals")))

    assert pieces() == 31
    world.upkeep()
    merged = pieces()
    assert (merged <= 3 * (bases.FAN_IN - 1), world.rows("FROM totals")) == (True, [("a", 31, 7)])
    world.commit(event(12, k="a", v=100))
    for step in (lambda: None, world.batch, lambda: garbage(world), world.upkeep):
        step()
        assert (world.rows("FROM totals"), diff(world, "totals")) == ([("a", 32, 8)], [])
        assert pieces() <= merged + 3 * (bases.FAN_IN - 1)
    assert pieces() == merged


def test_a_base_whose_sum_overflows_loses_no_rows(tmp_path):
    world = project(tmp_path, totals=f"SELECT k, sum(v::HUGEINT * {10**37}) AS total FROM events GROUP BY k")
    world.commit(*(event(on, k=k, v=v) for on in range(1, 20) for k, v in [("big", 9), ("small", int(on == 5))]))
    world.batch()
    world.upkeep()
    assert world.snapshot().history("totals").bases and not world.counts()["rejected"]
    assert world.reader.view("totals", where={"k": "small"}).rows["total"].to_pylist() == [10**37]
    with pytest.raises(TwintideError, match=r"(?i)overflow"):
        world.reader.view("totals", where={"k": "big"})


@pytest.mark.usefixtures("small_pages")
def test_compaction_stops_searching_finished_days_and_still_merges_new_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(compact, "MOST_PASSED", 3)
    world = project(tmp_path)
    for _ in range(12):
        for _ in range(2):
            world.commit(event())
            world.seal()
        world.time += 86_400_000
        world.upkeep()
    snapshot = world.snapshot()
    assert [file.records for file in snapshot.catalog("events").files] == [2] * 12
    assert (snapshot.manifest.sources["events"].compacted, snapshot.catalog("events").newest.last) == (24, 24)
