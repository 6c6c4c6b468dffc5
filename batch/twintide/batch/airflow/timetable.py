"""A timetable that schedules nothing, and gives a backfill one run for each day that was typed.

Airflow turns typed days into instants before a timetable sees them, and not in the project's zone:

- `airflow backfill create` makes each bare date midnight in Airflow's default zone, which is usually UTC.
- The web form sends the start of the first day and the end of the last in the page's zone, converted to UTC.

A daily cron in the project's zone would therefore lose a day at one end of the range, or gain one.
"""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import pendulum
from airflow.plugins_manager import AirflowPlugin
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

_HOUR, _DAY = 3600, 24 * 3600
# Offsets a day apart share their midnights, so one of each pair is chosen: those from -10:00 to +13:00.
_EASTMOST = 13 * _HOUR


def days_typed(earliest: datetime, latest: datetime, zone: tzinfo) -> tuple[date, date]:
    """The first and the last day of a backfill. A bound with a time of day means its day in `zone`."""
    start, end = int(earliest.timestamp()), int(latest.timestamp())
    days = round((end - start) / _DAY)
    if latest.second == 59 and days and abs(end + 1 - start - days * _DAY) <= _HOUR:
        # Whole days, give or take a clock change, in a zone that converted bounds don't name.
        first = _day_begun(start, earliest.tzinfo) or _day_begun(start, zone) or _day(start + _EASTMOST, UTC)
        return first, first + timedelta(days - 1)
    return _day_begun(start, earliest.tzinfo) or _day(start, zone), _day_begun(end, latest.tzinfo) or _day(end, zone)


def _day(second: float, zone: tzinfo | None) -> date:
    return datetime.fromtimestamp(second, zone).date()


def _day_begun(second: int, zone: tzinfo | None) -> date | None:
    """The day that starts at this second, if one does. After a clock change, that can be at 01:00."""
    return day if (day := _day(second, zone)) != _day(second - 1, zone) else None


class DaysAskedFor(Timetable):
    """A run's logical date is the start of its day in the project's zone."""

    can_be_scheduled = False

    def __init__(self, zone: str) -> None:
        self._zone = ZoneInfo(zone)
        self.description = f"A run for each day of a backfill, in {zone}"

    @property
    def summary(self) -> str:
        return "On request"

    def serialize(self) -> dict[str, Any]:
        return {"zone": self._zone.key}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> DaysAskedFor:
        return cls(data["zone"])

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        # Only a backfill catches up between two bounds.
        if not (restriction.catchup and restriction.earliest and restriction.latest):
            return None
        day, last = days_typed(restriction.earliest, restriction.latest, self._zone)
        if last_automated_data_interval:
            day = _day(last_automated_data_interval.start.timestamp(), self._zone) + timedelta(1)
        if day > last:
            return None
        # The interval has no width, because Airflow would leave out today, whose end is still to come.
        return DagRunInfo.exact(pendulum.from_timestamp(datetime.combine(day, time(), self._zone).timestamp()))


class TwintidePlugin(AirflowPlugin):
    """Airflow restores only timetables that a plugin names. The package's entry point leads here."""

    name = "twintide"
    timetables = [DaysAskedFor]
