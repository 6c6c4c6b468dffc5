"""Deciding what a run recomputes."""

from dataclasses import dataclass
from datetime import date

from twintide.core.errors import TwintideError
from twintide.core.kernel.periods import moment
from twintide.core.plan import rejects_name
from twintide.core.state.parts import ArchiveFile
from twintide.core.state.snapshot import Snapshot


@dataclass(frozen=True)
class Request:
    days: tuple[date, date] | None = None
    """The first and the last day to recompute, dirty or not. Without them, whatever is dirty."""
    views: tuple[str, ...] = ()
    """By default, all."""


@dataclass(frozen=True)
class Work:
    """One source's part of a run."""

    source: str
    files: tuple[ArchiveFile, ...]
    periods: dict[str, frozenset[int]] | None
    """For each view. None rebuilds everything, because events may have moved between periods."""
    held: frozenset[int] = frozenset()
    """Periods that keep their old answer, because some of their records never reached the archive."""


def choose(pinned: Snapshot, sealed: Snapshot, source: str, request: Request) -> Work:
    """`sealed` is a later snapshot, in which every commit up to the pinned cut is sealed."""
    definitions = pinned.definitions
    plans = [plan for plan in definitions.plans(source) if plan.name in request.views or not request.views]
    files = tuple(file for file in sealed.catalog(source).files if file.last <= pinned.manifest.head)
    holes = [gap for gap in sealed.manifest.sources[source].gaps if gap.kind == "unsealed" and not gap.accepted]
    clock = definitions.clock(source)
    if plans and (any(file.clock != clock for file in files) or any(gap.clock != clock for gap in holes)):
        if holes:
            raise TwintideError(
                f"The times of {source} are read differently now, so all of it must be rebuilt. {holes[0].detail} "
                f"To rebuild without them, run `twintide accept-gap {source} --recompute`."
            )
        return Work(source, files, None)

    if request.days:
        first, last = request.days
        known = pinned.tallies(rejects_name(source))
        asked = {period for period in known if first <= moment(period, definitions.zone).date() <= last}
        wanted = {plan.name: asked for plan in plans}
    else:
        wanted = {plan.name: pinned.dirty(plan) for plan in plans}
    # The source's own counts and rejects come with every period that is read.
    touched = wanted[rejects_name(source)] = {period for periods in wanted.values() for period in periods}
    held = frozenset(touched.intersection(period for gap in holes for period in gap.periods))
    needed = touched - held
    periods = {view: frozenset(left) for view, asked in wanted.items() if (left := asked - held)}
    return Work(source, tuple(file for file in files if not needed.isdisjoint(file.periods)), periods, held)
