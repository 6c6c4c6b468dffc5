"""The right answers, from Kafka's bytes, in plain Python that shares nothing with Twintide."""

import json
from collections import Counter, defaultdict

from tests.chaos.workload import WATCHED


def parse(record):
    """The event, or None for a record that must be rejected."""
    try:
        event = json.loads(record)
    except ValueError:
        return None
    return event if event["ts"] and isinstance(event["amount"], int) else None


def parse_log(log):
    """For each partition, (event, whether an earlier one has its id) by offset."""
    parsed, seen = defaultdict(list), set()
    for partition, records in log.items():
        for event in map(parse, records):
            parsed[partition].append((event, bool(event) and event["id"] in seen))
            seen.add(event and event["id"])
    return parsed


class Oracle:
    """The views while reading goes on. A resent event counts again, unless it lies before the offsets of the cut."""

    def __init__(self, parsed, cut):
        self._parsed, self._cut = parsed, cut
        self._offsets = Counter()
        self.counts = Counter(accepted=0, duplicate=0, rejected=0)
        self._amount = self._newest = 0
        self._daily = defaultdict(lambda: {"n": 0, "amount": 0, "least": 2**64, "buyers": set(), "largest": (-1, 0)})
        self._customers = defaultdict(Counter)

    def read_to(self, offsets):
        for partition, end in offsets.items():
            start = self._offsets[partition]
            for offset, (event, resent) in enumerate(self._parsed[partition][start:end], start):
                if not event:
                    self.counts["rejected"] += 1
                elif resent and offset < self._cut.get(partition, 0):
                    self.counts["duplicate"] += 1
                else:
                    self._add(event)
            self._offsets[partition] = max(start, end)

    def _add(self, event):
        amount, group = event["amount"], self._daily[event["ts"][:10], event["shop"]]
        self.counts["accepted"] += 1
        self._amount += amount
        self._newest = max(self._newest, event["serial"])
        self._customers[event["customer"]].update(n=1, amount=amount)
        group["n"] += 1
        group["amount"] += amount
        group["least"] = min(group["least"], amount)
        group["buyers"].add(event["customer"])
        group["largest"] = max(group["largest"], (amount, event["id"]))

    def answers(self):
        n, amount, watched = self.counts["accepted"], self._amount or None, self._customers.get(WATCHED)
        return {
            "total": [(n, amount, self._newest or None)],
            "daily": [
                (*key, each["n"], each["amount"], each["least"], len(each["buyers"]), each["largest"][1])
                for key, each in sorted(self._daily.items())
            ],
            "customer": [(watched["n"], watched["amount"])] if watched else [],
            "across": [(n, n or None, amount, len(self._customers))],
        }
