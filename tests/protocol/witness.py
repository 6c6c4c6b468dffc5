"""The store of a simulation, which watches every manifest that lands in it."""

from collections import defaultdict

from tests.protocol.oracle import Commit, check_answer, check_counts
from tests.support.memory import MemoryStore
from twintide.core.protocol.collect import named_keys
from twintide.core.state.manifest import Manifest
from twintide.core.state.objects import Objects, load_model
from twintide.core.state.snapshot import read_snapshot
from twintide.serving import Reader
from twintide.serving.status import status


class Witness(MemoryStore):
    def __init__(self, edition_of):
        super().__init__()
        self.files = {}
        self.sent = defaultdict(list)
        """By partition and offset: an event, or None for a malformed record."""
        self.commits = []
        self.skipped = 0
        self.dropped = {}
        """For each partition, the offset below which Kafka has dropped records."""
        self.swaps, self.shifts = [], set()
        self._edition_of = edition_of
        self._last = Manifest()
        self._writers = []
        self._objects = Objects(self)

    def swap_manifest(self, old, new):
        if swapped := super().swap_manifest(old, new):
            before, after = self._last, load_model(Manifest, new)
            self._last = after
            if after.definitions != before.definitions:
                # Of two edits that race, the older can land last, and so take a shift back.
                self.shifts.add(self.edition().shift)
            self._follow(before, after)
            self.check_named()
            if after.head == before.head and (after.speed, after.views) != (before.speed, before.views):
                self.audit(["daily"])
        return swapped

    def delete(self, keys):
        super().delete(keys)
        self.check_named()

    def edition(self, stored=None):
        key = load_model(Manifest, stored or self.manifest).definitions
        return self._edition_of(key, self.objects.get(key))

    def named(self):
        return set(named_keys(read_snapshot(self._objects))) - {None}

    def check_named(self):
        assert self.named() <= {*self.objects, *self.files}, "the manifest names what was collected"

    def check(self, view, answer, stored=None):
        """Check an answer that was made from the manifest `stored`."""
        manifest = load_model(Manifest, stored or self.manifest)
        assert answer.position.commit == manifest.head
        check_answer(view, answer, self.edition(stored), self.commits[: manifest.head], self.shifts)
        lost = any(gap.reason == "lost" for gap in answer.gaps)
        assert self.dropped or not lost, "a loss is reported, and nothing was lost"
        assert lost or stored or not self.skipped, "unread input was skipped in silence"

    def audit(self, views):
        """Read with nothing else running."""
        answers = {view: Reader(self._objects).view(view) for view in views}
        for view, answer in answers.items():
            self.check(view, answer)
        lossy = any(gap.accepted for gap in self._last.sources["events"].gaps)
        check_counts(self.counts(), self.commits, lossy=lossy)
        return answers

    def counts(self):
        return status(read_snapshot(self._objects))["sources"]["events"]

    def _follow(self, before, after):
        self.swaps.append((after.head, after.sealed, after.floor, len(after.speed)))
        assert after.version == before.version + 1
        assert after.head - before.head in (0, 1), "the head jumped"
        assert before.sealed <= after.sealed <= after.head, "the sealed position went back"
        assert before.floor <= after.floor, "the floor fell"
        if after.writer and after.writer.id not in self._writers[-1:]:
            assert after.writer.id not in self._writers, "a displaced writer came back"
            self._writers.append(after.writer.id)

        start, end = _offsets(before), _offsets(after)
        assert all(end.get(part, 0) >= offset for part, offset in start.items()), "the position went back"
        passed = [record for part, stop in end.items() for record in self.sent[part][start.get(part, 0) : stop]]
        if after.head > before.head:
            assert passed, "a commit read nothing new"
            self.commits.append(Commit(passed, self.edition().shift))
        else:
            self.skipped += len(passed)
        if any(gap.kind == "unread" and not gap.accepted for gap in after.sources["events"].gaps):
            assert any(end.get(part, 0) < offset for part, offset in self.dropped.items()), "a gap that isn't one"


def _offsets(manifest):
    topics = manifest.sources["events"].topics if manifest.sources else {}
    return topics["events"].offsets if topics else {}
