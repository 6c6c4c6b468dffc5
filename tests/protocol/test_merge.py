"""A merge that is split into many tasks gives the rows of one merge."""

import random
from collections import Counter

import pytest

from tests.protocol.example import event, project
from twintide.core.kernel import merge
from twintide.core.state import tiles
from twintide.core.state.scan import read_rows

VIEWS = {
    "sums": "SELECT k, v, count(*) AS n, sum(id) AS total FROM events GROUP BY ALL",
    "distinct_ids": "SELECT k, count(DISTINCT id) AS n FROM events GROUP BY k",
    "by_hour": "SELECT date_trunc('hour', ts) AS hour, v / 2 AS half, max(id) AS top FROM events GROUP BY ALL",
}
KEYS = {
    "spread": lambda rng: str(rng.randrange(60)),
    "with NULLs": lambda rng: rng.choice([None, None, "", str(rng.randrange(30))]),
    "all NULL": lambda rng: None,
    "one hot": lambda rng: "hot" if rng.random() < 0.9 else rng.choice("az"),
    "long and alike": lambda rng: "x" * 47 + "".join(rng.choices("xé\U0010ffff", k=rng.randrange(4))),
}


def state_rows(world, plan, piece):
    return [
        Counter(tuple(row.values()) for row in read_rows(world.objects, [piece], number).to_pylist())
        for number in range(len(plan.relations))
    ]


@pytest.mark.parametrize(
    ("keys", "days", "runs"),
    [*((keys, 1, 2) for keys in KEYS), ("with NULLs", 3, 2), ("one hot", 3, 2), ("spread", 1, 40), ("one hot", 2, 40)],
)
def test_split_merges_equal_one(tmp_path, monkeypatch, keys, days, runs):
    monkeypatch.setattr(merge, "_ROW_BYTES", 10**6)
    monkeypatch.setattr(tiles, "TILE_BYTES", 120)
    rng, world = random.Random(0), project(tmp_path, **VIEWS)

    def any_event():
        when = rng.randint(1, days), f"{rng.randrange(24):02}:00:00"
        return event(*when, k=KEYS[keys](rng), v=rng.choice([None, *range(40)]), id=rng.randrange(99))

    world.cluster.slots = 1
    for _ in range(runs):
        world.commit(*(any_event() for _ in range(max(20, 200 // runs))))
    snapshot = world.snapshot()
    work = {name: (plan, snapshot.speed_pieces(name)) for name, plan in snapshot.definitions.views.items()}
    # A published period is dead in one of the inputs, whose tiles still hold its rows.
    for _, pieces in work.values():
        pieces[0] = pieces[0].within(sorted(pieces[0].periods)[days // 2 :])
    whole = merge.merge_pieces(world.cluster, work, world.time)

    merges, run_tasks = [], world.cluster.map

    def watched(task, items):
        merges.extend(each for item in items for each in item)
        return run_tasks(task, items)

    monkeypatch.setattr(merge, "TASK_ROWS", 50)
    monkeypatch.setattr(world.cluster, "map", watched)
    split = merge.merge_pieces(world.cluster, work, world.time)
    # Tiles have no bounds for a floating-point key, so a period of the view that leads with one stays whole.
    bounded = [each for each in merges if each.relation.keys[0].type != "DOUBLE"]
    assert max(each.read(world.objects, each.pieces).num_rows for each in bounded) <= 2 * merge.TASK_ROWS
    for name, (plan, _) in work.items():
        assert split[name].periods == whole[name].periods
        assert state_rows(world, plan, split[name]) == state_rows(world, plan, whole[name])
