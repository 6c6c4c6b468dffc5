"""The project, the queries, and the seeded records."""

import json
import random
from collections import deque
from datetime import UTC, datetime, timedelta
from itertools import count

PARTITIONS = 3
WATCHED = 7
COLUMNS = {"ts": "timestamp", **dict.fromkeys(["id", "serial", "shop", "customer", "amount"], "bigint")}
VIEWS = {
    "total": "SELECT count(*) AS n, sum(amount) AS amount, max(serial) AS newest FROM events",
    "daily": """SELECT ts::date AS day, shop, count(*) AS n, sum(amount) AS amount, min(amount) AS least,
        count(DISTINCT customer) AS buyers, arg_max(id, amount) AS largest FROM events GROUP BY ALL""",
    "customers": "SELECT customer, count(*) AS n, sum(amount) AS amount FROM events GROUP BY ALL",
}
QUERIES = {
    "total": "SELECT n, amount, newest FROM total",
    "daily": "SELECT day::varchar, shop, n, amount, least, buyers, largest FROM daily ORDER BY ALL",
    "customer": f"SELECT n, amount FROM customers WHERE customer = {WATCHED}",
    "across": """SELECT n, (SELECT sum(n) FROM daily), (SELECT sum(amount) FROM customers),
        (SELECT count(*) FROM customers) FROM total""",
}
_FIRST = datetime(2026, 3, 10, tzinfo=UTC)
_STEP = timedelta(seconds=3)


def source(topic):
    return {"kafka": {"topic": topic}, "format": "json", "columns": COLUMNS, "time": "ts", "id": ["id"]}


def records(seed):
    """Endless (partition, bytes): 3% resent, 2% broken, and 5% up to three days late.

    No two have the same serial or amount, so that an answer shows which copy of an event it has. All copies go to one
    partition, where offsets say which came first.
    """
    draw, recent = random.Random(seed), deque(maxlen=20_000)
    for serial in count(1):
        luck = draw.random()
        if luck < 0.03 and recent:
            event = draw.choice(recent)
        else:
            lateness = timedelta(seconds=draw.randrange(3 * 86400) if luck > 0.95 else 0)
            time = (_FIRST + serial * _STEP - lateness).isoformat()
            event = {"id": serial, "ts": time, "shop": draw.randrange(3), "customer": draw.randrange(300)}
            recent.append(event)
        whole = {"serial": serial, **event, "amount": serial * 2654435761 % 2**32}
        broken = [json.dumps(whole)[:-9], json.dumps(whole | {"amount": "much"}), json.dumps(whole | {"ts": None})]
        yield event["id"] % PARTITIONS, (draw.choice(broken) if 0.5 < luck < 0.52 else json.dumps(whole)).encode()
