"""Which days Airflow's own backfill asks for. The bounds are built as its command line and its web form build them."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import pytest
from airflow.sdk import DAG
from airflow.sdk.timezone import parse
from airflow.serialization.serialized_objects import DagSerialization

from twintide.batch.airflow.timetable import DaysAskedFor

ZONES = [
    "UTC",
    "Europe/Berlin",
    "Asia/Shanghai",
    "Asia/Kathmandu",
    "Pacific/Auckland",
    "America/Los_Angeles",
    "America/Santiago",  # Its clocks change at midnight.
    "Pacific/Honolulu",
]
OUTERMOST = ["Pacific/Kiritimati", "Pacific/Pago_Pago"]
CLOCK_CHANGES = [date(2026, *day) for day in [(3, 8), (3, 29), (4, 5), (9, 6), (9, 27), (10, 25), (11, 1)]]
RANGES = [
    [change + timedelta(n) for n in range(first, last + 1)]
    for change in CLOCK_CHANGES
    for first, last in [(-1, 1), (0, 0), (-1, -1), (0, 2), (-2, 0)]
]


def stored(zone):
    """The DAG as the scheduler has it, which takes the plugin."""
    return DagSerialization.from_dict(DagSerialization.to_dict(DAG("days", schedule=DaysAskedFor(zone))))


def days_run(dag, zone, earliest, latest):
    return [
        run.logical_date.astimezone(ZoneInfo(zone)).date() for run in dag.iter_dagrun_infos_between(earliest, latest)
    ]


@pytest.mark.parametrize("zone", ZONES + OUTERMOST)
def test_the_command_line_gets_the_days_typed_whatever_airflows_default_zone(zone):
    dag = stored(zone)
    for default, days, end in product(ZONES + OUTERMOST, RANGES, ["", "T23:59:59"]):
        bounds = parse(str(days[0]), default), parse(f"{days[-1]}{end}", default)
        assert days_run(dag, zone, *bounds) == days, bounds


@pytest.mark.parametrize("zone", ZONES + OUTERMOST)
def test_the_web_form_gets_the_days_typed_whatever_the_pages_zone(zone):
    dag = stored(zone)
    for page, days in product([zone] if zone in OUTERMOST else ZONES, RANGES):
        start, end = (
            datetime.combine(day, time(), ZoneInfo(page)).astimezone(UTC) for day in (days[0], days[-1] + timedelta(1))
        )
        assert days_run(dag, zone, start, end - timedelta(milliseconds=1)) == days, page


def test_a_time_of_day_means_the_projects_day_that_holds_it():
    bounds = parse("2026-03-01T17:00Z"), parse("2026-03-03T15:00Z")
    assert days_run(stored("Asia/Shanghai"), "Asia/Shanghai", *bounds) == [date(2026, 3, 2), date(2026, 3, 3)]


def test_a_run_is_dated_at_the_start_of_its_day_and_need_not_wait_for_its_end():
    runs = stored("Europe/Berlin").iter_dagrun_infos_between(parse("2026-03-29"), parse("2026-03-30"))
    starts = [parse("2026-03-28T23:00Z"), parse("2026-03-29T22:00Z")]
    assert [(run.logical_date, run.data_interval.end) for run in runs] == [(start, start) for start in starts]


@pytest.mark.parametrize("restricted", [True, False])
def test_nothing_is_scheduled(restricted):
    assert stored("UTC").next_dagrun_info(last_automated_run_info=None, restricted=restricted) is None
