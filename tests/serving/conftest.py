import pytest

from tests.support.world import World, events_source

COLUMNS = {"country": "varchar", "shop": "integer", "user": "varchar", "amount": "decimal(9,2)"}
VIEWS = {
    "hourly": """
        SELECT date_trunc('hour', ts) AS hour, country, shop, count(*) AS n, count(DISTINCT "user") AS users,
               avg(amount) AS mean
        FROM events GROUP BY ALL
    """,
    "daily": "SELECT ts::date AS day, country, sum(amount) AS amount FROM events GROUP BY ALL",
    "weekly": "SELECT date_trunc('week', ts) AS week, count(*) AS n FROM events GROUP BY ALL",
    "top": "SELECT country, shop, count(*) AS n FROM events GROUP BY ALL HAVING n > 1 ORDER BY n DESC LIMIT 1",
    "latest": 'SELECT "user", arg_max(country, ts) AS country FROM events GROUP BY ALL',
}
BATCHED = [
    ("01T09:10", "SG", 1, "a", 10),
    ("01T09:20", "SG", 1, "b", 10),
    ("01T10:00", "SG", 1, "a", 10),
    ("01T23:59", "CN", 2, "a", 2),
]
STREAMED = [("02T00:00", "CN", 2, "c", 4), ("02T00:30", "CN", 3, "c", 6), ("02T01:00", "CN", 3, "a", 8)]


def records(rows):
    return [{"ts": f"2026-03-{ts}:00+08:00", **dict(zip(COLUMNS, rest, strict=True))} for ts, *rest in rows]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """1 March is published, and 2 March is only in the stream."""
    world = World(tmp_path_factory.mktemp("shop"), {"events": events_source(COLUMNS)}, VIEWS, timezone="Asia/Shanghai")
    world.commit(*records(BATCHED))
    world.batch()
    world.commit(*records(STREAMED))
    return world
