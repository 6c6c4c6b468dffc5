"""A project that lives through many days on a fake clock, and notes the most that each kind of work has cost."""

import json
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, time, timedelta

from tests.support.meter import metered
from tests.support.world import World, as_tuples, events_source
from twintide.core.protocol.chores import finish
from twintide.core.protocol.collect import collect, named_keys
from twintide.core.protocol.fold import fold
from twintide.core.protocol.retain import retain
from twintide.serving import Reader

FIRST_DAY = datetime(2100, 1, 1, tzinfo=UTC)
KEYS = 20
VIEWS = {
    "hourly": "SELECT date_trunc('hour', ts) AS hour, k, count(*) AS n FROM events GROUP BY ALL",
    "latest": "SELECT k, count(*) AS n, arg_max(id, ts) AS id FROM events GROUP BY k",
}
COMMITS_A_DAY = 2
DENSE_COMMITS = 36
"""A quarter of a second apart, with a fold every three seconds, as in a real stream."""


class Oracle:
    """Both views in plain Python. A resent event counts again until the next batch run."""

    def __init__(self):
        self.events = 0
        self.hours, self.totals = defaultdict(Counter), Counter()
        self._last, self._copies = {}, []

    def add(self, events, resent):
        self.events += len(events)
        self._copies.append(resent)
        self._count([*events, resent], 1)
        for id, when, k in events:
            self._last[k] = max(self._last.get(k, (when, id)), (when, id))

    def forget_copies(self):
        self._count(self._copies, -1)
        self._copies = []

    def hourly(self, hours, keys=range(KEYS)):
        return [(hour, k, self.hours[hour][k]) for hour in hours for k in keys if self.hours[hour][k]]

    def latest(self, keys=range(KEYS)):
        return [(k, self.totals[k], self._last[k][1]) for k in keys if self.totals[k]]

    def _count(self, events, step):
        for _, when, k in events:
            self.hours[when.replace(minute=0, second=0, microsecond=0)][k] += step
            self.totals[k] += step


class Life:
    def __init__(self, root, period, landed, retention, off=(), dense=(), bounds=None, chores=(retain, fold, collect)):
        """The batch layer is `off` on some days, and some have a `dense` stretch. Work fails past its `bounds`."""
        source = events_source({"id": "int", "k": "int"}, id="id", period=period, retention=f"{retention}d")
        if landed:
            del source["kafka"]
            source["files"] = "in/*.jsonl"
            (root / "in").mkdir(parents=True)
        self._kept = timedelta(2 * retention)
        self.world = World(
            root, {"events": source}, VIEWS, view_settings={"hourly": {"retention": f"{2 * retention}d"}}
        )
        self._unit = period
        self._landed, self._off, self._dense, self._bounds, self._chores = landed, off, dense, bounds or {}, chores
        self._rng = random.Random(1)
        self.day = 0
        self.costs = defaultdict(Counter)
        """By day and name."""
        self._oracle = Oracle()
        self._told = FIRST_DAY

    def live(self, days):
        for self.day in range(days):
            dawn = FIRST_DAY + timedelta(self.day)
            self._set_clock(dawn + timedelta(minutes=30))
            self._commit()
            if self.day not in self._off:
                outcome = self._do("batch run", self.world.batch, memory=self.day % 7 == 6)
                assert not outcome.problems
                self._oracle.forget_copies()
            self._upkeep()
            for number in range(1, COMMITS_A_DAY):
                self._set_clock(dawn + timedelta(number / COMMITS_A_DAY))
                self._commit()
                if self.day in self._dense:
                    self._rush()
                self._upkeep()
            self._read()
        self._check_everything()
        return self

    def most(self, days):
        return {name: max(self.costs[day][name] for day in days) for name in sorted(set().union(*self.costs.values()))}

    def _set_clock(self, now):
        self._now, self.world.time = now, int(now.timestamp() * 1000)

    def _rush(self):
        for number in range(1, DENSE_COMMITS + 1):
            self._set_clock(self._now + timedelta(seconds=0.25))
            self._commit()
            if number % 12 == 0 and fold in self._chores:
                self.world.fold()
            if number % 12 == 6:
                self.world.seal()
        self._read()

    def _commit(self):
        """Three events an hour, one up to two hours late, a resent one, and each fifth day one that is days late."""
        rng, now, span = self._rng, self._now, self._now - self._told
        count = max(1, span // timedelta(minutes=20))
        times = [now - span * n / count for n in range(count)] + [now - timedelta(hours=2 * rng.random())]
        if self.day % 5 == 4 and count > 1:
            times.append(now - timedelta(min(self.day, 10) * rng.random()))
        events = [(self._oracle.events + n, when, rng.randrange(KEYS)) for n, when in enumerate(times)]
        self._oracle.add(events, resent=events[0])
        self._told = now
        records = [{"id": id, "ts": when.isoformat(), "k": k} for id, when, k in (*events, events[0])]
        if self._landed:
            folder = self.world.root / "in"
            for old in sorted(folder.iterdir())[:-3]:
                old.unlink()
            (folder / f"{self.world.time}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
        else:
            self.world.send(*records, part=rng.randrange(4))
        self._do("commit", self.world.commit)
        self._note("manifest bytes", len(self.world.store.manifest))

    def _upkeep(self):
        world = self.world
        self._do("seal", world.seal)
        for chore in self._chores:
            if chore is not collect:
                self._do(chore.__name__, lambda chore=chore: finish(chore, world.objects, world.cluster))
            elif self._now.hour:
                world.collect()
                world.collect()
        world.store.fetched.clear()
        if self._now.hour:
            named = set(named_keys(world.snapshot()))
            self._note("garbage", len({*world.store.objects, *world.cluster.files} - named))
            self._note("archive files", len(world.cluster.files))

    def _read(self):
        rng, oracle = self._rng, self._oracle
        key, day = (
            rng.randrange(KEYS),
            (self._now - timedelta(rng.randrange(min(self.day + 1, self._kept.days)))).date(),
        )
        hour = self._now.replace(minute=0, second=0, microsecond=0)
        hours = [datetime.combine(day, time(number), UTC) for number in range(24)]
        for name, view, selection, right in [
            ("point read", "hourly", {"where": {"k": key, "hour": hour}}, oracle.hourly([hour], [key])),
            ("day read", "hourly", {"start": day, "end": day}, oracle.hourly(hours)),
            ("timeless read", "latest", {"where": {"k": key}}, oracle.latest([key])),
        ]:
            answer = self._do(name, lambda v=view, s=selection: Reader(self.world.objects).view(v, **s))
            assert as_tuples(answer.rows) == right, f"wrong {name}"
            assert {gap.reason for gap in answer.gaps} <= {"expired"}

    def _check_everything(self):
        oracle, oldest = self._oracle, (self._now - self._kept).replace(minute=0, second=0, microsecond=0)
        oldest = oldest.replace(hour=0) if self._unit == "day" else oldest
        assert sorted(self.world.rows("FROM hourly")) == oracle.hourly(h for h in sorted(oracle.hours) if h >= oldest)
        assert sorted(self.world.rows("FROM latest")) == oracle.latest()
        assert self.world.counts()["accepted"] == oracle.totals.total()

    def _do(self, name, work, memory=False):
        result, cost = metered(self.world, work, memory=memory)
        for measure, amount in cost.items():
            self._note(f"{name} {measure}", amount)
        return result

    def _note(self, name, amount):
        self.costs[self.day][name] = max(self.costs[self.day][name], amount)
        assert amount <= self._bounds.get(name, amount), f"{name} is {amount:,} on day {self.day}, past its bound"
