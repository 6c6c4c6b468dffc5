"""The small project that the tests of single cases share."""

from datetime import date

from tests.support.world import World, as_tuples, events_source

COLUMNS = {"id": "int", "k": "string", "v": "int"}
DAILY = "SELECT ts::date AS day, count(*) AS n FROM events GROUP BY ALL"


def project(root, id=(), timezone="UTC", **views):
    return World(root, {"events": events_source(COLUMNS, id=id)}, views or {"daily": DAILY}, timezone=timezone)


def day(number):
    return date(2026, 1, number)


def event(on=1, at="12:00:00", **values):
    return {"ts": f"{day(on)}T{at}Z", **values}


def by_day(world, view="daily"):
    return {when.day: n for when, n in world.rows(f"FROM {view}")}


def gaps(world, view="daily"):
    """Each gap's reason, first day and last day."""
    found = world.reader.view(view).gaps
    return [(gap.reason, gap.start.day, gap.end.day - 1) if gap.start else (gap.reason, None, None) for gap in found]


def settled(world, view="daily"):
    return world.reader.view(view).settled


def diff(world, view="daily"):
    return as_tuples(world.reader.diff(view).rows)
