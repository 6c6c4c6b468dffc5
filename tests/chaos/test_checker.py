"""The checker passes the real protocol code, and fails each kind of wrong run."""

import time
from collections import defaultdict
from contextlib import nullcontext
from itertools import islice

import pytest

from tests.chaos import checker, history
from tests.chaos.plants import BUGS, planted
from tests.chaos.readers import ask
from tests.chaos.workload import QUERIES, VIEWS, records, source
from tests.support.world import World
from twintide.core.state.manifest import Manifest
from twintide.core.state.objects import load_model


class Played:
    """Five commits in one process, with a batch run after the second and the last, and all queries after each step."""

    def __init__(self, root, bug=None):
        world, sent = World(root, {"events": source("events")}, VIEWS), records(1)
        self.log, self.answers, manifests, swap = defaultdict(list), [], [], world.store.swap_manifest

        def recording(old, new):
            manifests.append((time.time(), load_model(Manifest, new)))
            return swap(old, new)

        world.store.swap_manifest = recording
        with planted(bug, 4) if bug else nullcontext():
            for step in "ccbcccb":
                for partition, record in islice(sent, 300 * (step == "c")):
                    self.log[partition].append(record)
                    world.send(record, part=partition)
                (world.commit if step == "c" else world.batch)()
                self.answers += [ask(world.reader, query) for query in QUERIES]
        self.states, self.counts = list(history.states(manifests)), world.counts()

    def problems(self, answers=None):
        return list(checker.check_answers(self.log, self.states, [answers or self.answers]))

    def answer(self, step):
        return self.answers[step * len(QUERIES)]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return Played(tmp_path_factory.mktemp("sound"))


def test_a_sound_run_passes(sound):
    assert all(sound.counts.values())
    assert not sound.problems()
    assert not [*checker.check_history(sound.states), *checker.check_end(sound.log, sound.states[-1], sound.counts)]


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_found_until_a_batch_run_hides_it(tmp_path, bug):
    wrong = {problem.partition(" is wrong")[0] for problem in Played(tmp_path, bug).problems()}
    assert wrong >= {f"The answer to `{query}` at commit {n}" for query in ("total", "across") for n in (4, 5)}
    assert all(place.endswith((" 4", " 5")) for place in wrong)


def test_an_answer_must_be_that_of_its_own_commit(sound):
    (problem,) = sound.problems([sound.answer(3)._replace(commit=4)])
    assert "is wrong" in problem


@pytest.mark.parametrize(("newer", "older"), [(4, 3), (2, 1)], ids=["commit", "cut"])
def test_a_reader_may_not_go_back(sound, newer, older):
    (problem,) = sound.problems([sound.answer(newer), sound.answer(older)])
    assert "went back" in problem


def test_an_answer_may_not_be_older_than_its_query(sound):
    (problem,) = sound.problems([sound.answer(0)._replace(began=time.time())])
    assert "went back" in problem


def test_an_answer_with_resent_events_may_not_be_settled(sound):
    (problem,) = sound.problems([sound.answer(1)._replace(settled=True)])
    assert "claims to be settled" in problem


def test_the_manifest_may_neither_go_back_nor_skip_records(sound):
    last = sound.states[-1]
    for changed, words in [({"commit": 1}, "went back"), ({"offsets": last.offsets | {0: 10**6}}, "with no commit")]:
        (problem,) = checker.check_history([last, last._replace(version=last.version + 1, **changed)])
        assert words in problem


def test_unread_records_and_wrong_counts_are_found(sound):
    longer = sound.log | {0: [*sound.log[0], b"{"]}
    ended, counted = checker.check_end(longer, sound.states[-1], sound.counts)
    assert (ended[:16], counted[:17]) == ("The stream ended", "The source counts")


def test_only_a_send_of_unknown_outcome_may_be_missing():
    log = {0: [b"a", b"maybe", b"maybe"]}
    assert not list(checker.check_ledger(log, {(0, 0): b"a"}, {b"maybe", b"never"}))
    lost, stray = checker.check_ledger(log, {(0, 0): b"a", (0, 3): b"b"}, set())
    assert ("doesn't have it" in lost, "nobody sent" in stray) == (True, True)
