"""Input that Kafka drops before it is read, or before it is archived."""

from dataclasses import replace

import pytest

from tests.protocol.example import COLUMNS, by_day, event, gaps, project, settled
from tests.support.world import commit_topic, events_source
from twintide.core.errors import TwintideError
from twintide.core.protocol.commit import Writer
from twintide.core.protocol.gaps import accept, require_whole
from twintide.core.protocol.swap import Conflict

UNBOUNDED = ("lost", None, None)


@pytest.fixture
def world(tmp_path):
    world = project(tmp_path)
    world.commit(event(1))
    world.seal()
    return world


def accept_now(world, **options):
    return accept(world.objects, "events", world.log.extent("events"), **options)


def drop_unsealed(world):
    world.commit(event(2), event(2))
    world.log.drop_all("events")
    world.seal()


@pytest.mark.parametrize(("loss", "named"), [("drop_all", "offsets 1 to 2 of partition 0"), ("recreate", "made again")])
def test_unread_input_stops_the_stream_until_it_is_accepted(world, loss, named):
    world.send(event(2), event(2))
    getattr(world.log, loss)("events")
    for _ in range(2):
        with pytest.raises(TwintideError, match=f"{named}.*accept-gap events"):
            world.commit(event(3))
    assert (by_day(world), gaps(world)) == ({1: 1}, [UNBOUNDED])
    assert (len(accept_now(world)), accept_now(world)) == (1, [])
    world.commit()
    world.batch()
    assert (by_day(world), gaps(world), settled(world)) == ({1: 1, 3: 2}, [UNBOUNDED], False)


def test_a_period_that_missed_the_archive_keeps_its_answer_until_it_is_given_up(world):
    drop_unsealed(world)
    world.commit(event(2), event(3))
    outcome = world.batch()
    assert len(outcome.published["events"]) == 2
    assert [problem.split(":")[0] for problem in outcome.problems] == [
        "events keeps the stream's answer for 2026-01-02"
    ]
    assert (by_day(world), gaps(world)) == ({1: 1, 2: 3, 3: 1}, [("stale", 2, 2)])
    assert accept_now(world) == []
    assert len(accept_now(world, recompute=True)) == 1
    assert world.batch().problems == []
    assert (by_day(world), gaps(world)) == ({1: 1, 2: 1, 3: 1}, [("lost", 2, 2)])


@pytest.mark.parametrize("accepted_first", [True, False])
def test_lost_records_could_be_anywhere_once_times_are_read_differently(world, accepted_first):
    drop_unsealed(world)
    if accepted_first:
        accept_now(world, recompute=True)
    world.apply(timezone="Pacific/Auckland")
    if not accepted_first:
        with pytest.raises(TwintideError, match="accept-gap events --recompute"):
            world.batch()
        accept_now(world, recompute=True)
    world.batch()
    assert (by_day(world), gaps(world)) == ({2: 1}, [UNBOUNDED])


def test_accepting_beside_a_running_stream_does_not_rewind_it(world):
    earlier = world.log.extent("events")
    world.send(event(2), part=1)
    world.commit(event(2))
    assert accept(world.objects, "events", earlier) == []
    world.commit()
    assert (by_day(world), gaps(world)) == ({1: 1, 2: 2}, [])


def test_a_partition_that_was_cut_back_is_read_from_its_new_end(world):
    world.commit(event(2))
    shorter = replace(world.log.extent("events"), latest={0: 1})
    with pytest.raises(TwintideError, match="cut partition 0 back from offset 2 to 1"):
        require_whole(world.snapshot(), "events", shorter)
    accept(world.objects, "events", shorter)
    assert world.snapshot().manifest.sources["events"].topics["events"].offsets == {0: 1}


def test_a_displaced_writer_reports_no_gap_for_what_its_successor_read(world):
    displaced = Writer.claim(world.objects)
    world.commit(event(2))
    world.seal()
    world.log.drop_all("events")
    with pytest.raises(Conflict):
        commit_topic(displaced, world.cluster, "events")
    assert gaps(world) == []


def test_a_commit_in_flight_does_not_undo_an_accepted_gap(world):
    writer = Writer.claim(world.objects)
    world.send(event(2))
    world.log.drop_all("events")
    accept_now(world)
    with pytest.raises(Conflict, match="was accepted"):
        writer.verify(world.snapshot().manifest)


def test_input_that_was_reported_as_unread_is_not_committed_after_all(world):
    writer = Writer.claim(world.objects)
    world.send(event(2))
    world.log.drop_all("events")
    with pytest.raises(TwintideError, match="accept-gap"):
        require_whole(world.snapshot(), "events", world.log.extent("events"))
    with pytest.raises(Conflict, match="was found"):
        writer.verify(world.snapshot().manifest)


def test_a_hole_is_the_only_trace_of_the_old_times(tmp_path):
    world = project(tmp_path)
    drop_unsealed(world)
    world.apply(timezone="Pacific/Auckland")
    with pytest.raises(TwintideError, match="accept-gap events --recompute"):
        world.batch()


def test_a_period_that_lost_every_record_is_still_named_after_a_rebuild(tmp_path):
    world = project(tmp_path)
    world.commit(event(1))
    world.seal()
    world.apply(sources={"events": events_source(COLUMNS, time={"column": "ts", "sql": "ts + INTERVAL 1 HOUR"})})
    world.commit(event(2))
    world.log.drop_all("events")
    world.seal()
    accept(world.objects, "events", None, recompute=True)
    world.batch()
    assert (by_day(world), gaps(world)) == ({1: 1}, [("lost", 2, 2)])
