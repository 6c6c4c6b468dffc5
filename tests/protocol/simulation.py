"""A seeded run of the real protocol code: actors that race through faults, and then a calm in which all must settle."""

import random
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path

from tests.protocol.baton import Baton
from tests.protocol.machine import MOST_SKEW_MS, Crash, Machine, Network
from tests.protocol.oracle import Edition, Event, events_of
from tests.protocol.witness import Witness
from tests.support.memory import LocalCluster, MemoryLog
from tests.support.world import commit_topic
from twintide.batch.run import run_batch, run_pinned
from twintide.batch.scope import Request
from twintide.core.compiler.project import compile_all
from twintide.core.errors import TwintideError, UsageError
from twintide.core.project.spec import Source
from twintide.core.protocol import fold as folding
from twintide.core.protocol.apply import apply
from twintide.core.protocol.chores import finish
from twintide.core.protocol.collect import GRACE_MS, collect
from twintide.core.protocol.commit import Displaced, Writer
from twintide.core.protocol.gaps import accept
from twintide.core.protocol.pin import PinLost, holds, release_pin, relying_on, renew_pin, take_pin
from twintide.core.protocol.retain import next_step
from twintide.core.protocol.seal import seal
from twintide.core.protocol.swap import Conflict
from twintide.core.state.objects import Missing, Objects
from twintide.core.state.snapshot import read_snapshot
from twintide.serving import Reader

FAULTS = ("crash", "lost reply", "late request", "repeated task", "skew", "jump")
TROUBLES = (
    "second writer",
    "second run",
    "backfill",
    "second fold",
    "edit",
    "new parser",
    "drop",
    "collect",
    "compact",
)
FIRST_DAY = datetime(2026, 1, 1, tzinfo=UTC)
DAYS = 3
TICKS = 4000


@cache
def _definitions(edition):
    sources = {name: Source.model_validate(spec) for name, spec in edition.sources().items()}
    return compile_all(Path(), "UTC", sources, {}, edition.views(), {}).definitions


class Simulation:
    """An actor may meet a missing object when its snapshot is old. The witness checks that the newest has none."""

    def __init__(self, seed, features=None):
        """By default the seed also picks the features, since some faults hide others."""
        self.rng = rng = random.Random(seed)
        self.features = {"stall", *(features or (each for each in (*FAULTS, *TROUBLES) if rng.random() < 0.6))}
        self.log, self.baton = MemoryLog(), Baton()
        self.edition = Edition()
        self.witness = Witness(self._editions())
        self.network = Network(rng, self.baton, self.witness, self.log, self.features)
        self.witness.files = self.network.files
        self.objects = Objects(self.witness, clock=self.network.time)
        self.writers, self.pins, self.events = {}, [], []
        self.reached = 0

    def run(self):
        apply(self.objects, _definitions(self.edition), {})
        commit_topic(Writer.claim(self.objects), LocalCluster(self.objects, self.log), "events")
        actors = [
            (None, self.stream, 150),
            (None, self.batch, 600),
            (None, self.fold, 300),
            (None, self.seal, 600),
            (None, self.read, 300),
            (None, self.renew, 200),
            ("second writer", self.stream, 900),
            ("second run", self.batch, 600),
            ("second fold", self.fold, 200),
            ("second fold", self.seal, 400),
            ("edit", self.edit, 800),
            ("new parser", self.move_times, 1600),
            ("drop", self.drop, 1300),
            ("drop", self.accept, 700),
            ("collect", self.collect, 300),
            ("collect", self.collect, 900),
            ("compact", self.compact, 400),
            ("jump", self.jump, 300),
        ]
        self.baton.run(
            [partial(self._live, act, pause) for need, act, pause in actors if need in {None, *self.features}]
        )
        self._settle()
        return self

    def stream(self, machine):
        self._send()
        if machine not in self.writers:
            self.writers[machine] = Writer.claim(machine.objects)
        writer = self.writers[machine]
        try:
            try:
                commit_topic(writer, machine.cluster, "events")
            except Conflict, Missing:
                writer.reclaim()
        except Displaced:
            holder = read_snapshot(self.objects).manifest.writer
            assert holder.id != writer.snapshot.manifest.writer.id, "a writer stopped, though none displaced it"
            del self.writers[machine]
        except TwintideError as error:
            if "accept-gap" not in str(error):
                raise
            del self.writers[machine]

    def batch(self, machine):
        request = Request()
        if "backfill" in self.features and self.rng.random() < 0.7:
            first = (FIRST_DAY + timedelta(self.rng.randrange(DAYS))).date()
            days = self.rng.choice([None, (first, first), (first, first + timedelta(1))])
            request = Request(days, self.rng.choice([(), ("daily",), ("kinds",)]))
        if (pinned := take_pin(machine.objects)) is None:
            return
        self.pins.append(pinned)
        try:
            with relying_on(pinned):
                run_pinned(pinned, machine.cluster, request)
        except Missing:
            release_pin(pinned)
        except PinLost:
            assert not holds(pinned, read_snapshot(self.objects).manifest), "a run failed while it held its pin"
        except TwintideError as error:
            if "accept-gap" not in str(error):
                raise
            release_pin(pinned)
        finally:
            self.pins.remove(pinned)

    def renew(self, _):
        for renew in [*(partial(renew_pin, pin) for pin in self.pins), *(each.renew for each in self.writers.values())]:
            with suppress(PinLost, Displaced):
                renew()

    def fold(self, machine):
        finish(folding.fold, machine.objects, machine.cluster)

    def seal(self, machine):
        with suppress(Conflict, Missing):
            seal(machine.objects, machine.cluster)

    def collect(self, machine):
        with suppress(Conflict, Missing):
            collect(machine.objects, machine.cluster)

    def compact(self, machine):
        if not next_step(read_snapshot(self.objects), machine.cluster) or not (pinned := take_pin(machine.objects)):
            return
        with suppress(Conflict, Missing, PinLost), relying_on(pinned):
            if step := next_step(pinned, machine.cluster):
                step()
        release_pin(pinned)

    def read(self, machine):
        view, reached = self.rng.choice(list(self.edition.views())), self.reached
        try:
            answer = Reader(machine.objects).view(view)
        except Missing:
            return
        except UsageError:
            assert view not in self.witness.edition(machine.store.seen).views()
            return
        self.witness.check(view, answer, machine.store.seen)
        assert answer.position.commit >= reached, "an answer's position went back"
        self.reached = max(self.reached, answer.position.commit)

    def edit(self, machine):
        change = self.rng.choice([{"divisor": 3 - self.edition.divisor}, {"extra": not self.edition.extra}])
        self._apply(machine, **change)

    def move_times(self, machine):
        self._apply(machine, shift=12)

    def drop(self, _):
        self.log.drop_all("events")
        self.witness.dropped = self.log.extent("events").earliest

    def accept(self, machine):
        with suppress(Conflict, Missing):
            accept(machine.objects, "events", self.log.extent("events"), recompute=self.rng.random() < 0.4)

    def jump(self, _):
        self.network.jumped += self.rng.choice([GRACE_MS // 8, GRACE_MS, GRACE_MS, GRACE_MS, -GRACE_MS // 2])

    def _apply(self, machine, **change):
        self.edition = replace(self.edition, **change)
        with suppress(Missing):
            apply(machine.objects, _definitions(self.edition), {})

    def _editions(self):
        """A way to tell which edition stored definitions are, which remembers those that get collected."""
        known = {}

        def edition_of(key, stored):
            if key not in known:
                shift, divisor, extra = (mark in stored for mark in (b"12 HOUR", b"v % 2", b"v % 3"))
                known[key] = Edition(12 * shift, 1 + divisor, extra)
            return known[key]

        return edition_of

    def _live(self, act, pause):
        machine = Machine(self.network)
        while True:
            self.baton.sleep(self.rng.randint(1, 2 * pause))
            if self.baton.now > TICKS:
                return
            try:
                act(machine)
            except Crash:
                self.writers.pop(machine, None)
                machine = Machine(self.network)

    def _send(self):
        rng = self.rng
        for _ in range(rng.randint(1, 4)):
            if (luck := rng.random()) < 0.06:
                event, record = None, rng.choice([b"{", b'{"id": 0, "ts": "2026-01-02T00:00:00Z", "v": "x"}'])
            else:
                # Times are in no order, so most events are late.
                when = FIRST_DAY + timedelta(hours=rng.randrange(24 * DAYS))
                new = Event(len(self.events), when, rng.choice("ab"), rng.randrange(1, 100))
                event = rng.choice(self.events) if self.events and luck < 0.25 else new
                self.events.append(event)
                record = event.record()
            part = rng.randrange(2)
            self.log.append("events", record, part)
            self.witness.sent[part].append(event)

    def _settle(self):
        objects, witness = self.objects, self.witness
        cluster = LocalCluster(objects, self.log, self.network.files)
        for request in self.network.in_flight:
            witness.swap_manifest(*request)
        self.network.jumped += 100 * (GRACE_MS + MOST_SKEW_MS)
        views = witness.edition().views()
        accept(objects, "events", self.log.extent("events"))
        commit_topic(Writer.claim(objects, displace=False), cluster, "events")
        for chore in (collect, seal, folding.fold):
            finish(chore, objects, cluster)
        assert len(read_snapshot(objects).manifest.speed) < folding.FAN_IN, "segments pile up"
        witness.audit(views)

        accept(objects, "events", None, recompute=True)
        run_batch(objects, cluster, Request())
        for _ in range(3):
            self.network.jumped += GRACE_MS + 1
            collect(objects, cluster)
        manifest = read_snapshot(objects).manifest
        assert (manifest.speed, manifest.sealed, manifest.pin) == ((), manifest.head, None), "work is left over"
        # Each pass leaves its own lists behind, for the next but one.
        assert len({*witness.objects, *cluster.files} - witness.named()) <= 5, "garbage is left"
        lost = manifest.sources["events"].gaps
        for view, answer in witness.audit(views).items():
            assert answer.settled != bool(lost), "the answer never settles"
            assert {gap.reason for gap in answer.gaps} <= {"lost"}, "the answer never settles"
            Reader(Objects(witness)).diff(view)
        archived = sum(table.num_rows for table in cluster.files.values())
        assert witness.counts()["read"] == archived, "the archive and the counts differ"
        if not lost:
            assert witness.counts()["accepted"] == len(set(self.events)) == len(set(events_of(witness.commits)))
