"""What answers must be, worked out in plain Python from what was sent and from the positions of the commits."""

import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from tests.support.world import as_tuples, events_source


@dataclass(frozen=True)
class Event:
    id: int
    ts: datetime
    k: str
    v: int

    def record(self):
        return json.dumps({"id": self.id, "ts": self.ts.isoformat(), "k": self.k, "v": self.v}).encode()

    def day(self, shift):
        return (self.ts + timedelta(hours=shift)).date()


@dataclass(frozen=True)
class Edition:
    """One version of the project."""

    shift: int = 0
    """Hours that the parser adds to each time."""
    divisor: int = 1
    extra: bool = False

    def sources(self):
        when = {"column": "moment", "sql": f"ts + INTERVAL {self.shift} HOUR"}
        return {"events": events_source({"id": "int", "k": "string", "v": "int"}, id="id", time=when)}

    def divisors(self):
        """Each view by day counts the events whose value its divisor divides."""
        return {"daily": self.divisor} | ({"extra": 3} if self.extra else {})

    def views(self):
        by_day = "SELECT moment::date AS day, k, count(*) n, sum(v) total FROM events WHERE v % {} = 0 GROUP BY ALL"
        timeless = "SELECT k, count(DISTINCT v) n FROM events GROUP BY k"
        return {"kinds": timeless} | {name: by_day.format(divisor) for name, divisor in self.divisors().items()}


@dataclass(frozen=True)
class Commit:
    records: list
    """An event, or None for a malformed record."""
    shift: int


def events_of(commits):
    return [event for commit in commits for event in commit.records if event]


def check_answer(view, answer, edition, commits, applied):
    """`commits` are those up to the answer's position, and `applied` the shifts that have ever been in force."""
    if view == "kinds":
        _check_kinds(answer, commits)
    else:
        _check_days(answer, edition, edition.divisors()[view], commits, applied)


def check_counts(counts, commits, *, lossy):
    events, read = events_of(commits), sum(len(commit.records) for commit in commits)
    assert counts["read"] == counts["accepted"] + counts["duplicate"] + counts["rejected"]
    assert counts["duplicate"] <= len(events) - len(set(events)), f"wrong counts: {counts}"
    if lossy:
        assert counts["read"] <= read, f"wrong counts: {counts}"
    else:
        assert (counts["read"], counts["rejected"]) == (read, read - len(events)), f"wrong counts: {counts}"


def _check_kinds(answer, commits):
    values = defaultdict(set)
    for event in events_of(commits):
        values[event.k].add(event.v)
    found, right = dict(as_tuples(answer.rows)), {k: len(each) for k, each in values.items()}
    if any(gap.reason in ("building", "lost") for gap in answer.gaps):
        assert all(n <= right.get(k, 0) for k, n in found.items()), f"wrong answer: {found} exceeds {right}"
    else:
        assert found == right, f"wrong answer: {found} is not {right}"


def _check_days(answer, edition, divisor, commits, applied):
    """Each day must be right for some cut of its own, and all days for the same parser in the batch layer."""
    found = defaultdict(dict)
    for day, k, n, total in as_tuples(answer.rows):
        found[day][k] = (n, total)
    shifts = {edition.shift} if answer.settled else applied
    cuts = [len(commits)] if answer.settled else range(len(commits) + 1)
    days = {*found, *(event.day(shift) for event in events_of(commits) for shift in applied)}

    def explained(day, shift):
        options = [_day(commits, day, divisor, cut, shift) for cut in cuts]
        if _named_short(answer, day):
            return any(all(n <= each.get(k, (0,))[0] for k, (n, _) in found[day].items()) for each in options)
        return found[day] in options

    assert any(all(explained(day, shift) for day in days) for shift in shifts), (
        f"wrong answer at commit {len(commits)}: {dict(found)}, with {answer.gaps}"
    )


def _day(commits, day, divisor, cut, shift):
    """Up to the cut each event counts once; after it, as often as it came, and where the stream put it."""
    events = [event for event in set(events_of(commits[:cut])) if event.day(shift) == day]
    events += [event for commit in commits[cut:] for event in events_of([commit]) if event.day(commit.shift) == day]
    groups = defaultdict(list)
    for event in events:
        if event.v % divisor == 0:
            groups[event.k].append(event.v)
    return {k: (len(values), sum(values)) for k, values in groups.items()}


def _named_short(answer, day):
    start = datetime.combine(day, time(), UTC)
    return any(
        (gap.start is None or gap.start <= start) and (gap.end is None or start < gap.end)
        for gap in answer.gaps
        if gap.reason in ("building", "lost")
    )
