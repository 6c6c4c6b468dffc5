"""However a task cuts its records up to bound its memory, the answers and the counts are the same."""

import random
from collections import Counter
from functools import partial

import pytest

from tests.protocol.example import event, project
from twintide.batch import tasks
from twintide.core.kernel import run

VIEWS = {
    "totals": "SELECT k, count(*) AS n, count(DISTINCT v) AS different FROM events GROUP BY k",
    "failing": "SELECT sum(k::integer) AS total FROM events",
}


def one_by_one(batches):
    return run.chunks((batch.slice(n, 1) for batch in batches for n in range(len(batch))), 7)


@pytest.mark.parametrize(("cells", "rows"), [(40, 1000), (10**6, 20), (25, 30)])
def test_small_steps_equal_one(tmp_path, monkeypatch, cells, rows):
    monkeypatch.setattr(run, "_MOST_CELLS", cells)
    monkeypatch.setattr(run, "RUN_ROWS", rows)
    monkeypatch.setattr(tasks, "chunks", one_by_one)
    steps = []
    monkeypatch.setattr(run, "partials", partial(counting, run.partials, steps))
    rng, world = random.Random(0), project(tmp_path, **VIEWS)
    world.cluster.slots = 1
    events = [event(rng.randint(1, 2), k=rng.choice("123456x"), v=rng.randrange(9)) for _ in range(100)]
    world.commit(*events[:50], b"broken", *events[50:], b"broken too")
    keys = Counter(each["k"] for each in events)
    totals = sorted((k, n, len({each["v"] for each in events if each["k"] == k})) for k, n in keys.items())
    for _layer in ("speed", "batch"):
        assert world.rows("FROM totals ORDER BY k") == totals
        assert world.rows("FROM failing") == [(sum(int(k) * n for k, n in keys.items() if k != "x"),)]
        assert world.counts() == {"read": 102, "accepted": 100, "duplicate": 0, "rejected": 2}
        world.batch()
    assert len(steps) > 4 and sum(steps) == 200


def counting(partials, steps, db, plan, events):
    if plan.name == "totals":
        steps.append(events.num_rows)
    return partials(db, plan, events)
