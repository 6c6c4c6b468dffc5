"""How a batch run shares out its work."""

import random
from collections import Counter
from contextlib import closing

import pyarrow as pa
import pytest

from tests.protocol.example import COLUMNS, by_day, event, project
from tests.support.world import World, events_source
from twintide.batch import drift, recompute
from twintide.core import archive
from twintide.core.archive import ARCHIVED, Spool, decode_part
from twintide.core.engine import PERIOD, connect
from twintide.core.errors import TwintideError
from twintide.core.kernel import merge
from twintide.core.kernel.duplicates import Buckets
from twintide.core.state import tiles
from twintide.serving.status import status


@pytest.mark.parametrize("seed", range(5))
def test_copies_meet_in_buckets_that_are_about_equal(seed):
    rng = random.Random(seed)
    periods = rng.choices(range(12), [rng.random() ** 4 for _ in range(12)], k=8000)
    rows = [{PERIOD: period, "id": n} for n, period in enumerate(periods)]
    # One period is unknown to the tallies.
    buckets = Buckets(rng.randint(1, 9), {p: n for p, n in sorted(Counter(periods).items()) if p != periods[0]})

    def homes(rows):
        shares = buckets.split(connect("UTC"), pa.Table.from_pylist(rows), ["id"])
        return [(id, number) for number, share in shares for id in share["id"].to_pylist()]

    first = homes(rows)
    assert len(first) == len(rows)
    assert set(homes(rng.sample(rows, 500))) <= set(first)
    sizes = Counter(number for _, number in first)
    assert sizes.keys() == set(range(buckets.count))
    assert max(sizes.values()) < 1.2 * len(rows) / buckets.count


@pytest.mark.parametrize("sliced", [False, True])
def test_drift_is_sampled_only_where_no_threshold_hangs_on_it(tmp_path, monkeypatch, sliced):
    monkeypatch.setattr(drift, "_SAMPLE_ROWS", 300)
    read = Counter()
    monkeypatch.setattr(drift, "deal", lambda merges, _: read.update(each.owner for each in merges) or [merges])
    if sliced:
        monkeypatch.setattr(tiles, "TILE_BYTES", 200)
        monkeypatch.setattr(merge, "TASK_ROWS", 1000)
    views = dict.fromkeys(["free", "bound"], "SELECT id, count(*) AS n FROM events GROUP BY id")
    sources = {"events": events_source(COLUMNS, id="id")}
    world = World(tmp_path, sources, views, view_settings={"bound": {"max_drift": 0.9}})
    world.commit(*(event(on, id=n) for on, ids in {1: 1200, 2: 40}.items() for n in (*range(ids), *range(ids // 4))))
    world.batch()
    checks = status(world.snapshot(), periods=None)["sources"]["events"]["checks"]
    found = {(each["subject"], each["period"][-1]): each["value"] for each in checks}
    assert [found["bound", "1"], found["bound", "2"], found["free", "2"]] == [0.2, 0.2, 0.2]
    assert 0 < abs(found["free", "1"] - 0.2) < (0.1 if sliced else 0.05)
    assert (read["free"] < read["bound"]) is sliced


def parts_of(*tables):
    with closing(Spool()) as spool:
        for table in tables:
            spool.add(table)
        return [part.read_bytes() for part in spool.parts()]


def test_a_part_with_any_damaged_value_is_refused_by_name():
    rng = random.Random(0)
    rows = pa.Table.from_pylist([{"value": rng.randbytes(100), "commit": 1} for _ in range(200)], ARCHIVED)
    (part,) = parts_of(rows)
    whole = pa.Table.from_batches(decode_part("f", pa.py_buffer(part)))
    assert (whole.select(ARCHIVED.names), whole["key"].null_count) == (rows, 200)
    for damaged in (part[:-9], part[:9000] + bytes([part[9000] ^ 1]) + part[9001:]):
        with pytest.raises(TwintideError, match="The archive's f is damaged"):
            list(decode_part("f", pa.py_buffer(damaged)))


def test_records_that_do_not_compress_make_several_parts(monkeypatch):
    monkeypatch.setattr(archive, "_GROUP_BYTES", 10_000)
    monkeypatch.setattr(archive, "_PART_BYTES", 30_000)
    rng = random.Random(0)
    rows = pa.Table.from_pylist([{"value": rng.randbytes(1000)} for _ in range(200)], ARCHIVED)
    parts = list(map(pa.py_buffer, parts_of(rows[:1], rows[1:150], rows[150:])))
    assert max(part.size for part in parts) < 50_000
    assert (
        pa.Table.from_batches(batch for part in parts for batch in decode_part("f", part)).select(ARCHIVED.names)
        == rows
    )


@pytest.mark.parametrize("seed", range(4))
def test_one_copy_among_many_events_is_found_and_then_expected(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(recompute, "_HASHES_A_BUCKET", 40)
    rng, world = random.Random(seed), project(tmp_path, id="id")

    def scans():
        world.cluster.scanned.clear()
        assert not world.batch().problems
        return max(Counter(world.cluster.scanned).values())

    world.commit(*(event(on, id=n) for on in (1, 2) for n in range(100)))
    assert (scans(), by_day(world)) == (1, {1: 100, 2: 100})
    for expected in (2, 1):
        world.commit(event(2, id=rng.randrange(100)))
        assert (scans(), by_day(world)) == (expected, {1: 100, 2: 100})
