"""One seed's run: a new project, its faults, a quiet end, and the verdict."""

import json
import random
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, count, islice

from tests.chaos import checker, history
from tests.chaos.faults import FAULTS, Turn
from tests.chaos.jobs import BATCH, STREAM, Jobs
from tests.chaos.processes import Stuck, until
from tests.chaos.producer import Producer, read_log
from tests.chaos.readers import Answer, Failure, Readers
from tests.chaos.workload import PARTITIONS, QUERIES

CHORES = ("folds", "seals", "publications", "collections")
LONG_SECONDS = 45
"""Longer than the writer's lease, and than Kafka's time-out."""


@dataclass(frozen=True)
class Plan:
    faults: int
    kinds: tuple[str, ...] = tuple(FAULTS)
    pace: float = 15
    rate: int = 200
    outage: float | None = None
    plant: str | None = None

    def deck(self, seed):
        """(kind, seconds, seed of its own choices). No kind comes again before all have come."""
        draw = random.Random(seed)
        kinds = chain.from_iterable(draw.sample(self.kinds, len(self.kinds)) for _ in count())
        for kind in islice(kinds, self.faults):
            seconds = LONG_SECONDS if draw.random() < 0.1 else draw.uniform(2, 8)
            yield kind, self.outage or seconds, draw.random()


class Run:
    def __init__(self, servers, folder, seed, plan):
        self.servers, self._root, self._seed, self._plan = servers, folder / str(seed), seed, plan
        self.project = f"chaos_{seed}"
        self._faults, self._problems = [], []

    def result(self):
        with self.servers.admin() as admin, self.servers.hbase() as connection:
            admin.create_topics({self.project: {"num_partitions": PARTITIONS}}, wait_for_metadata=True)
            history.make_table(connection, self.project)
        counts = None
        try:
            with ExitStack() as stack:
                self._start(stack)
                for kind, seconds, seed in self._plan.deck(self._seed):
                    self._strike(kind, Turn(self, random.Random(seed), seconds))
                counts = self._settle()
        except Stuck as error:
            self._problems.append(str(error))
        return self._verdict(counts)

    def until(self, condition, what):
        """Wait, unless something has died by itself."""

        def check():
            if self.jobs.stream.status is not None:
                raise Stuck(f"The stream ended during the wait for {what}.")
            return condition()

        return until(check, what)

    def await_fresh(self):
        serial = self._producer.serial
        self.until(lambda: self._readers.newest > serial, "a fresh answer")

    def _start(self, stack):
        self._readers = None
        self._producer = Producer(self.servers.kafka.address, self.project, self._seed, self._plan.rate)
        stack.callback(self._producer.close)
        self.jobs = stack.enter_context(closing(Jobs(self.servers, self._root, self.project, self._plan.plant)))
        self.until(lambda: self.jobs.stream.said("The stream is running"), "the stream to start")
        self._readers = stack.enter_context(closing(Readers(self._root, STREAM)))
        # The first job of a profile doesn't wait for servers, so it starts before the faults do.
        self.jobs.schedule_batches()
        self.until(lambda: self.jobs.batches and self.jobs.batches[0].said("A stream is running"), "a batch run")
        self.await_fresh()

    def _strike(self, kind, turn):
        began = time.time()
        print(f"seed {self._seed}, {len(self._faults) + 1} of {self._plan.faults}: {kind}", end="", flush=True)
        try:
            hit = FAULTS[kind].strike(turn)
            turn.recover()
        finally:
            print(f", fresh after {turn.fresh - turn.healed:.1f} s" if turn.fresh else ", no recovery", flush=True)
        self._faults.append({"kind": kind, "hit": hit, "began": began, "healed": turn.healed, "fresh": turn.fresh})
        if not hit:
            self._problems.append(f"Fault {len(self._faults)}, {kind}, hit nothing.")
        if dead := self.servers.dead():
            raise Stuck(f"After {kind}, {' and '.join(dead)} ended by itself.")
        time.sleep(max(0, began + self._plan.pace - time.time()))

    def _settle(self):
        """Stop sending, and wait for both layers to have it all. Returns the source's counts."""

        def done_all_chores():
            time.sleep(1)
            return {chore for state in history.states(self._manifests()) for chore in state.did} >= set(CHORES)

        self.until(done_all_chores, f"{', '.join(CHORES)} while records come")
        self._producer.close()
        ends = {part: len(records) for part, records in read_log(self.servers.kafka.address, self.project).items()}

        def settled():
            time.sleep(2)
            manifests = self._manifests()
            last = list(history.states(manifests))[-1]
            return last.offsets == ends and last.cut == last.commit and self._collected(manifests)

        self.until(settled, "a batch run to cover everything, and garbage to go")
        self.jobs.end_batches()
        self._readers.close()
        self.jobs.stop_stream()
        status = self.jobs.start(BATCH, "status", "--format", "json")
        until(lambda: status.status is not None, "the status")
        return json.loads(status.log.read_text())["sources"]["events"]

    def _manifests(self):
        with self.servers.hbase() as connection:
            return history.read_manifests(connection, self.project)

    def _collected(self, manifests):
        with self.servers.hbase() as connection:
            return history.collected(connection, self.project, manifests)

    def _verdict(self, counts):
        """A run that got stuck is judged as far as it came."""
        for daemon in self.servers.dead():
            self.servers.await_answers(daemon)
        manifests, log = self._manifests(), read_log(self.servers.kafka.address, self.project)
        states, results = list(history.states(manifests)), self._readers.results() if self._readers else []
        answers = [[each for each in reader if isinstance(each, Answer)] for reader in results]
        failures = [each for reader in results for each in reader if isinstance(each, Failure)]
        unknown, chores = self._producer.unknown, Counter(chore for state in states for chore in state.did)
        problems = [
            *self._problems,
            *self.jobs.deaths(),
            *checker.check_history(states),
            *islice(checker.check_answers(log, states, answers), 1000),
            *checker.check_ledger(log, self._producer.confirmed, unknown),
            *sorted({f"A reader's error isn't clear: {each.message}" for each in failures if not each.clear}),
        ]
        if counts:
            problems += checker.check_end(log, states[-1], counts)
            if not all(isinstance(each, Answer) and each.settled for r in results for each in r[-len(QUERIES) :]):
                problems.append("The last answers aren't settled.")
        return {
            "seed": self._seed,
            "problems": problems,
            "faults": [_measured(fault, states, failures) for fault in self._faults],
            "errors": Counter(each.message for each in failures),
            "totals": {
                "faults": len(self._faults),
                "answers": sum(map(len, answers)),
                "errors": len(failures),
                "confirmed sends": len(self._producer.confirmed),
                "sends of unknown outcome": len(unknown),
                **{name: counts[name] if counts else 0 for name in ("read", "accepted", "duplicate", "rejected")},
                "commits": states[-1].commit,
                **{chore: chores[chore] for chore in CHORES},
                "segments collected": self._collected(manifests),
            },
        }


def _measured(fault, states, failures):
    end, awaits = fault["fresh"], FAULTS[fault["kind"]].awaits
    waits = [each.ended - each.began for each in failures if fault["began"] <= each.ended <= end]
    if awaits:
        end = next((state.at for state in states if awaits in state.did and state.at > fault["healed"]), end)
    recovery = round(end - fault["healed"], 1)
    return {**fault, "recovery": recovery, "errors": len(waits), "slowest_error": round(max(waits, default=0), 1)}
