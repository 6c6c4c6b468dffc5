"""State rows sort as Python sorts their keys, and a set loses only its repeats."""

import random

import pyarrow as pa
import pytest

from twintide.core.engine import PERIOD
from twintide.core.plan import Key, Relation
from twintide.core.state import order

TEXTS = {
    "numbers": lambda rng: f"138{rng.randrange(300):08}",
    "ids": lambda rng: random.Random(rng.randrange(300)).randbytes(20).hex(),
    "ragged": lambda rng: "".join(rng.choices("\0aé\U0010ffff", k=rng.randrange(6))),
    "long": lambda rng: "x" * 50 + str(rng.randrange(300)),
    "few": lambda rng: rng.choice(["", "a", "b"]),
}


def ordered(kinds, rng, nulls=0.0):
    rows = [
        (rng.choice([-86_400, 0]), *(None if rng.random() < nulls else TEXTS[kind](rng) for kind in kinds))
        for _ in range(500)
    ]
    rows += rng.choices(rows, k=200)
    keys = tuple(Key(name=f"k{n}", type="VARCHAR", sql="") for n in range(len(kinds)))
    # The first row is cut off, so that the columns don't start at their buffers' start.
    table = pa.table(list(zip(rows[0], *rows, strict=True)), [PERIOD, *(key.name for key in keys)])[1:]
    return rows, [rows[place] for place in order.order(table, Relation(keys=keys))]


@pytest.mark.parametrize("seed", range(30))
def test_any_keys(seed, monkeypatch):
    monkeypatch.setattr(order, "_SAMPLE", 16)
    rng = random.Random(seed)
    kinds = rng.choices(list(TEXTS), k=rng.randint(1, 4))
    rows, found = ordered(kinds, rng)
    assert found == sorted(set(rows))
    rows, found = ordered(kinds, rng, nulls=0.1)
    assert (len(found), set(found)) == (len(set(rows)), set(rows))
