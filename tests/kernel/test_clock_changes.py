"""Buckets and periods where the clock jumps, against Python's own zone arithmetic."""

from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from tests.support.world import World, as_tuples, events_source
from twintide.core.engine import connect, run
from twintide.core.kernel.periods import locate, period_ends

STEP = timedelta(minutes=5)
GRAINS = {"minute": 1, "hour": 60, "day": 1440}
changes = pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2024-03-31T01:00Z"),
        ("Europe/Berlin", "2024-10-27T01:00Z"),
        ("Australia/Lord_Howe", "2024-04-06T15:00Z"),
        ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
        pytest.param("America/Havana", "2024-03-10T05:00Z", id="midnight skipped"),
        pytest.param("America/Havana", "2024-11-03T05:00Z", id="midnight repeated"),
        pytest.param("America/Santiago", "2024-04-07T03:00Z", id="last hour repeated"),
        ("Asia/Kathmandu", "1985-12-31T18:30Z"),
        ("Asia/Kathmandu", "2024-06-01T00:00Z"),
    ],
)


def around(change, hours):
    return [datetime.fromisoformat(change) + n * STEP for n in range(-12 * hours, 12 * hours)]


def starts(instants, zone, minutes):
    """Each instant's bucket. One begins when the clock enters it, and, up to an hour wide, shows its start again."""
    found, previous = [], None
    for instant in instants:
        wall = instant.astimezone(ZoneInfo(zone))
        number, into = divmod(wall.hour * 60 + wall.minute, minutes)
        begins = (wall.date(), number) != previous or (minutes <= 60 and not into)
        found.append(int(instant.timestamp()) if begins else found[-1])
        previous = wall.date(), number
    return found


@changes
@pytest.mark.parametrize(
    ("bucket", "minutes"),
    [
        ("date_trunc('hour', t)", 60),
        ("date_trunc('day', t)", 1440),
        ("time_bucket(INTERVAL 15 MINUTE, t)", 15),
        ("time_bucket(INTERVAL 1 HOUR, t)", 60),
        ("time_bucket(INTERVAL 6 HOUR, t)", 360),
        ("time_bucket(INTERVAL 1 DAY, t)", 1440),
    ],
)
def test_a_bucket_is_named_by_its_first_instant(zone, change, bucket, minutes):
    instants = around(change, 60)
    found = run(connect(zone), f"SELECT epoch({bucket})::bigint FROM times", times=pa.table({"t": instants}))
    assert found[0].to_pylist()[300:] == starts(instants, zone, minutes)[300:]


@changes
@pytest.mark.parametrize(("unit", "minutes"), [("hour", 60), ("day", 1440)])
def test_periods_cover_time_with_no_gap_or_overlap(zone, change, unit, minutes):
    db, instants = connect(zone), around(change, 72)
    periods, walls = locate(db, unit, pa.chunked_array([instants[300:]]))
    assert periods.to_pylist() == starts(instants, zone, minutes)[300:]
    assert walls.to_pylist() == [each.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for each in instants[300:]]
    each = sorted(set(periods.to_pylist()))
    assert list(zip(each, period_ends(db, unit, each[:-1]), strict=False)) == list(pairwise(each))


@changes
@pytest.mark.parametrize("period", ["hour", "day"])
def test_both_layers_count_and_find_every_event(tmp_path, zone, change, period):
    views = {grain: f"SELECT date_trunc('{grain}', ts) AS t, count(*) AS n FROM events GROUP BY t" for grain in GRAINS}
    world = World(tmp_path, {"events": events_source({}, period=period)}, views, timezone=zone)
    instants = around(change, 30)
    world.commit(*({"ts": instant.isoformat()} for instant in instants[324:396]))
    for step in (world.seal, world.batch):
        step()
        for grain, minutes in GRAINS.items():
            found = {t.timestamp(): n for t, n in as_tuples(world.reader.view(grain).rows)}
            assert found == Counter(starts(instants, zone, minutes)[324:396])
        for instant in instants[357], instants[363]:
            assert world.reader.view("minute", start=instant, end=instant + STEP).rows["n"].to_pylist() == [1]
