"""One manifest and what it names: a consistent state of the whole project.

The two layers meet here. A speed segment's rows for a view and period count exactly when the segment ends after
that period's cut. No segment has live rows on both sides of a cut, because a cut is the head when it is pinned and
no fold crosses a pin. So batch segments and live speed rows hold every commit once.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from twintide.core.errors import UsageError, suggest
from twintide.core.plan import Plan, rejects_name
from twintide.core.state.catalog import Catalog, FilePage
from twintide.core.state.definitions import Definitions
from twintide.core.state.history import History
from twintide.core.state.manifest import Manifest, Segment
from twintide.core.state.objects import Objects, load_model
from twintide.core.state.pages import Digest
from twintide.core.state.parts import NO_TALLY, TALLIED, Backlog, Coverage, Index, Input, Piece, Tally, reading
from twintide.core.state.reports import Held, Record, Reports


def read_snapshot(objects: Objects) -> Snapshot:
    stored = objects.store.read_manifest()
    return Snapshot(objects, load_model(Manifest, stored) if stored else Manifest())


class Snapshot:
    def __init__(self, objects: Objects, manifest: Manifest) -> None:
        self.objects = objects
        self.manifest = manifest

    @cached_property
    def definitions(self) -> Definitions:
        return self.objects.part(Definitions, self.manifest.definitions)

    def born(self) -> int:
        """The birth time for objects that are written from now on."""
        return max(self.objects.clock(), self.manifest.floor + 1)

    def plan(self, view: str) -> Plan:
        views = self.definitions.views
        for name, plan in views.items():
            if name.lower() == view.lower():
                return plan
        raise UsageError(f"There is no view {view}. {suggest(view, views)} A new view goes live with `twintide apply`.")

    def history(self, view: str) -> History:
        return self.objects.part(History, self.manifest.views[view].history)

    def catalog(self, source: str) -> Catalog:
        return Catalog(self.objects, self.objects.part(FilePage, self.manifest.sources[source].catalog))

    def record(self, source: str) -> Record:
        return self.objects.part(Record, self.manifest.sources[source].reports)

    def reports(self, source: str) -> Reports:
        record = self.record(source)
        return Reports(latest=dict(record.find(self.objects)), overrides=record.overrides)

    def indexes(self, segments: Iterable[Segment]) -> list[Index]:
        return self.objects.parts(Index, [segment.index for segment in segments])

    def unsealed_indexes(self) -> list[Index]:
        return self.indexes(segment for segment in self.manifest.speed if segment.last > self.manifest.sealed)

    def backlog(self) -> Iterator[Backlog]:
        """The pages that may have unsealed inputs, oldest first."""
        for index in self.unsealed_indexes():
            root = Backlog(entries={read.commit: index.inputs for read in index.inputs}, links=index.backlog)
            yield from root.walk(self.objects, self.is_unsealed)

    def is_unsealed(self, inputs: Digest) -> bool:
        return inputs.spans["commit"][1] > self.manifest.sealed

    def unsealed(self) -> Iterator[Input]:
        commits = (inputs for page in self.backlog() for inputs in page.entries.values())
        return (read for inputs in commits for read in inputs if read.commit > self.manifest.sealed)

    def stored_pieces(self, state: str, segments: Collection[Segment]) -> list[Piece | None]:
        """A view's piece in each segment, live or not."""
        indexes = self.indexes(segments)
        keys = [index.apart[state] for index in indexes if state in index.apart]
        large = iter(self.objects.parts(Piece, keys) if keys else ())
        return [next(large) if state in index.apart else index.pieces.get(state) for index in indexes]

    def speed_pieces(
        self, view: str, segments: Collection[Segment] | None = None, coverage: Coverage | None = None
    ) -> list[Piece]:
        """What speed segments hold for a view beyond the batch layer's coverage; by default, the live ones'."""
        segments = self.manifest.speed if segments is None else segments
        cuts = coverage or self.history(view)
        pieces = [
            piece.within(sorted(piece.periods.keys() - cuts.covered(self.objects, piece.periods, segment.last)))
            for segment, piece in zip(segments, self.stored_pieces(self.manifest.views[view].id, segments), strict=True)
            if piece
        ]
        return [piece for piece in pieces if piece.periods]

    def batch_pieces(self, coverage: Coverage, periods: Iterable[int]) -> list[Piece]:
        """Where all periods are wanted, bases stand for most of them."""
        wanted, keys = set(periods), []
        if isinstance(coverage, History) and coverage.bases and wanted >= coverage.periods:
            wanted, keys = set(coverage.loose), [base.piece for base in coverage.bases]
        entries = coverage.pick(self.objects, wanted)
        return self.objects.parts(Piece, [*keys, *(entries[period].piece for period in sorted(entries))])

    def periods(self, view: str) -> set[int]:
        """Every period that the view has, in either layer."""
        return self.fresh(view) | self.history(view).periods

    def tallies(self, view: str, among: Collection[int] | None = None) -> dict[int, Tally]:
        """Both layers' counts, for every period that the view has; or for those `among` some, which reads less."""
        history, pieces = self.history(view), self.speed_pieces(view)
        if among is None:
            tallies = dict.fromkeys(history.periods, NO_TALLY)
            tallies |= {p: entry.tally for p, entry in history.find(self.objects, lambda d: TALLIED in d.tags)}
        else:
            tallies = {p: entry.tally for p, entry in history.pick(self.objects, among).items()}
            pieces = [piece.within(among) for piece in pieces]
        for piece in pieces:
            tallies |= {p: tallies[p] + tally if p in tallies else tally for p, tally in piece.periods.items()}
        return tallies

    def fresh(self, view: str) -> set[int]:
        """The periods that the stream has added to since their cut."""
        return {period for piece in self.speed_pieces(view) for period in piece.periods}

    def stale(self, view: str) -> set[int]:
        """The periods that were computed with another parser or other reference tables."""
        usual = {self.manifest.views[view].basis, TALLIED}
        return {period for period, _ in self.history(view).find(self.objects, lambda digest: digest.tags - usual)}

    def misfiled(self, source: str) -> bool:
        """Whether some events were put into periods by another reading of their time than today's."""
        clock, indexes = self.definitions.clock(source), self.unsealed_indexes()
        seen = {reading(source, each) for each in self.manifest.sources[source].clocks}
        seen |= {reading(read.source, read.clock) for index in indexes for read in index.inputs}
        seen |= {tag for index in indexes for link in filter(self.is_unsealed, index.backlog) for tag in link.tags}
        return any(each.startswith(reading(source, "")) for each in seen - {reading(source, clock)})

    def building(self, plan: Plan) -> set[int]:
        """The periods that may have events from before the view, and that no batch run has covered for it."""
        if not (since := self.manifest.views[plan.name].since):
            return set()
        history, intake = self.history(plan.name), rejects_name(plan.source)
        older = [segment for segment in self.manifest.speed if segment.after < since]
        periods = {*self.history(intake).periods, *Piece.joined(self.speed_pieces(intake, older)).periods}
        behind = {period for period, _ in history.find(self.objects, lambda digest: digest.spans["cut"][0] < since)}
        unbuilt = periods - history.periods
        return (periods & behind) | (unbuilt - history.covered(self.objects, unbuilt, since))

    def dirty(self, plan: Plan) -> set[int]:
        return self.retained(plan.source, self.fresh(plan.name) | self.stale(plan.name) | self.building(plan))

    def retained(self, source: str, periods: Iterable[int]) -> set[int]:
        """Those of the periods that can still be recomputed."""
        return {period for period in periods if period >= self.manifest.sources[source].expired}

    def held(self, source: str) -> dict[int, str]:
        """The periods that a failed check holds back, with the failures."""
        held = self.objects.part(Held, self.manifest.sources[source].held).failures
        return {period: held[period] for period in sorted(self.retained(source, held))}
