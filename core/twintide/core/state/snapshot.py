"""One manifest and what it names: a consistent state of the whole project.

The two layers meet here. A speed segment's rows for a view and period count exactly when the segment ends after
that period's cut. No segment has live rows on both sides of a cut, because a cut is the head when it is pinned and
no fold crosses a pin. So batch segments and live speed rows hold every commit once.
"""

from collections.abc import Collection, Iterable

from twintide.core.errors import UsageError, suggest
from twintide.core.plan import Plan, rejects_name
from twintide.core.state.definitions import Definitions
from twintide.core.state.manifest import Manifest, Segment
from twintide.core.state.objects import Objects, load_model
from twintide.core.state.parts import Catalog, Coverage, History, Index, Input, Piece, Tally
from twintide.core.state.reports import Reports


def read_snapshot(objects: Objects) -> "Snapshot":
    stored = objects.store.read_manifest()
    return Snapshot(objects, load_model(Manifest, stored) if stored else Manifest())


class Snapshot:
    def __init__(self, objects: Objects, manifest: Manifest) -> None:
        self.objects = objects
        self.manifest = manifest
        self._definitions: Definitions | None = None

    @property
    def definitions(self) -> Definitions:
        # Python 3.11's cached_property has one lock for all instances, so one slow read would stop every thread.
        if self._definitions is None:
            self._definitions = self.objects.part(Definitions, self.manifest.definitions)
        return self._definitions

    def born(self) -> int:
        """The birth time for objects that are written from now on."""
        return max(self.objects.clock(), self.manifest.floor)

    def plan(self, view: str) -> Plan:
        views = self.definitions.views
        for name, plan in views.items():
            if name.lower() == view.lower():
                return plan
        raise UsageError(f"There is no view {view}. {suggest(view, views)} A new view goes live with `twintide apply`.")

    def history(self, view: str) -> History:
        return self.objects.part(History, self.manifest.views[view].history)

    def catalog(self, source: str) -> Catalog:
        return self.objects.part(Catalog, self.manifest.sources[source].catalog)

    def reports(self, source: str) -> Reports:
        return self.objects.part(Reports, self.manifest.sources[source].reports)

    def indexes(self, segments: Iterable[Segment]) -> list[Index]:
        return self.objects.parts(Index, [segment.index for segment in segments])

    def unsealed(self) -> list[Input]:
        sealed = self.manifest.sealed
        indexes = self.indexes(segment for segment in self.manifest.speed if segment.last > sealed)
        return [read for index in indexes for read in index.inputs if read.commit > sealed]

    def speed_pieces(
        self, view: str, segments: Collection[Segment] | None = None, coverage: Coverage | None = None
    ) -> list[Piece]:
        """What speed segments hold for a view beyond the batch layer's coverage; by default, the live ones'."""
        segments = self.manifest.speed if segments is None else segments
        covered = coverage or self.history(view)
        state = self.manifest.views[view].id
        pieces = [
            piece.within([period for period in piece.periods if covered.cut(period) < segment.last])
            for segment, index in zip(segments, self.indexes(segments), strict=True)
            if (piece := index.pieces.get(state))
        ]
        return [piece for piece in pieces if piece.periods]

    def batch_pieces(self, coverage: Coverage, periods: Iterable[int]) -> list[Piece]:
        entries = coverage.entries
        return self.objects.parts(Piece, [entries[period].piece for period in periods if period in entries])

    def tallies(self, view: str) -> dict[int, Tally]:
        """Both layers' counts, for every period that the view has."""
        batch = Piece(periods={period: entry.tally for period, entry in self.history(view).entries.items()})
        return Piece.joined([batch, *self.speed_pieces(view)]).periods

    def fresh(self, view: str) -> set[int]:
        """The periods that the stream has added to since their cut."""
        return {period for piece in self.speed_pieces(view) for period in piece.periods}

    def stale(self, view: str) -> set[int]:
        """The periods that were computed with another parser or other reference tables."""
        basis = self.manifest.views[view].basis
        return {period for period, entry in self.history(view).entries.items() if entry.basis != basis}

    def misfiled(self, source: str) -> bool:
        """Whether some events were put into periods by another reading of their time than today's."""
        clocks = self.catalog(source).clocks | {read.clock for read in self.unsealed() if read.source == source}
        return not clocks <= {self.definitions.clock(source)}

    def building(self, plan: Plan) -> set[int]:
        """The periods that may have events from before the view, and that no batch run has covered for it."""
        if not (since := self.manifest.views[plan.name].since):
            return set()
        history, intake = self.history(plan.name), rejects_name(plan.source)
        older = [segment for segment in self.manifest.speed if segment.after < since]
        periods = {*self.history(intake).entries, *Piece.joined(self.speed_pieces(intake, older)).periods}
        return {period for period in periods if history.cut(period) < since}

    def dirty(self, plan: Plan) -> set[int]:
        return self.retained(plan.source, self.fresh(plan.name) | self.stale(plan.name) | self.building(plan))

    def retained(self, source: str, periods: Iterable[int]) -> set[int]:
        """Those of the periods that can still be recomputed."""
        return {period for period in periods if period >= self.manifest.sources[source].expired}

    def held(self, source: str) -> dict[int, str]:
        """The periods that a failed check holds back, with the failures."""
        held = self.reports(source).held
        return {period: held[period] for period in sorted(self.retained(source, held))}
