"""Folding, garbage collection and the stored format."""

from math import log

import pytest

from tests.protocol.example import DAILY, by_day, event, gaps, project
from twintide.core.errors import TwintideError
from twintide.core.protocol import fold
from twintide.core.protocol.commit import Writer
from twintide.core.protocol.swap import Conflict
from twintide.core.state.manifest import Segment
from twintide.core.state.objects import FORMAT


def test_a_fold_and_a_run_keep_failure_marks(tmp_path, monkeypatch):
    monkeypatch.setattr(fold, "FAN_IN", 3)
    world = project(tmp_path, daily=DAILY, parsed="SELECT ts::date AS day, sum(k::int) AS n FROM events GROUP BY ALL")
    for on, k in [(1, "x"), (1, "5"), (2, "7")]:
        world.commit(event(on, k=k))
    for step in (world.fold, world.batch):
        assert step()
        assert (by_day(world, "parsed"), gaps(world, "parsed")) == ({1: 5, 2: 7}, [("failed", 1, 1)])
        assert "failed on 1 event:" in world.reader.view("parsed").gaps[0].detail
        assert (by_day(world), gaps(world)) == ({1: 2, 2: 1}, [])


def test_folding_leaves_few_segments_and_rewrites_a_row_few_times():
    segments, rewritten, commits, most = [], 0, 2000, 0
    for number in range(1, commits + 1):
        segments.append(Segment(index="", after=number - 1, last=number, size=fold.SMALL_BYTES))
        while inputs := fold._worth_folding(segments, fold.FAN_IN):
            start, size = segments.index(inputs[0]), sum(each.size for each in inputs)
            segments[start : start + len(inputs)] = [inputs[0].but(last=inputs[-1].last, size=size)]
            rewritten += size
        most = max(most, len(segments))
    assert most <= fold.FAN_IN * log(commits, fold.FAN_IN)
    assert rewritten <= log(commits, 3) * commits * fold.SMALL_BYTES


def test_a_busy_job_folds_later_but_does_fold(tmp_path):
    world = project(tmp_path)
    folded = []
    for _ in range(fold.FAN_IN_BUSY):
        world.commit(event())
        folded.append(fold.fold(world.objects, world.cluster, busy=True))
    assert folded == [False] * (fold.FAN_IN_BUSY - 1) + [True]
    assert by_day(world) == {1: fold.FAN_IN_BUSY}


def test_what_is_stored_does_not_grow_with_the_number_of_runs(tmp_path):
    world = project(tmp_path)
    world.commit(event())
    world.batch()
    sizes = []
    for _ in range(3):
        world.batch(days=(world.rows("FROM daily")[0][0],) * 2)
        for _ in range(3):
            world.collect()
        sizes.append(len(world.store.objects))
    assert (sizes[1], by_day(world)) == (sizes[2], {1: 1})


def test_work_older_than_the_floor_is_refused(tmp_path):
    world = project(tmp_path)
    writer = Writer.claim(world.objects)
    born = writer.snapshot.born()
    world.collect()
    with pytest.raises(Conflict, match="may be collected"):
        writer.commit({}, born, {})


@pytest.mark.parametrize("newer", ["manifest", "objects"])
def test_a_newer_format_is_refused(tmp_path, newer):
    def restamped(stored):
        return stored[:4] + (FORMAT + 1).to_bytes(4, "big") + stored[8:]

    world = project(tmp_path)
    world.commit(event())
    if newer == "manifest":
        world.store.manifest = restamped(world.store.manifest)
    else:
        world.store.objects = {key: restamped(stored) for key, stored in world.store.objects.items()}
    before = set(world.store.objects)
    for use in (lambda: by_day(world), world.commit, world.batch, world.collect, world.apply):
        with pytest.raises(TwintideError, match=f"holds format {FORMAT + 1}.*Upgrade Twintide"):
            use()
    assert set(world.store.objects) == before


def test_garbage_collection_leaves_another_stores_archive_files(tmp_path):
    ours, theirs = project(tmp_path / "ours"), project(tmp_path / "theirs")
    theirs.commit(event(1))
    theirs.seal()
    ours.cluster.files |= theirs.cluster.files
    for _ in range(3):
        ours.collect()
    assert ours.cluster.files.keys() == theirs.cluster.files.keys() != set()
