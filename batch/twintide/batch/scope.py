"""Deciding what a run recomputes."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from twintide.core.errors import TwintideError
from twintide.core.kernel.periods import moment
from twintide.core.plan import rejects_name
from twintide.core.state.catalog import ArchiveFile
from twintide.core.state.snapshot import Snapshot


@dataclass(frozen=True)
class Request:
    days: tuple[date, date] | None = None
    """The first and the last day to recompute, dirty or not. Without them, whatever is dirty."""
    views: tuple[str, ...] = ()
    """By default, all."""
    waiver: tuple[str, str] | None = None
    """Who wants periods published even if their checks fail, and why."""


@dataclass(frozen=True)
class Work:
    """One source's part of a run."""

    source: str
    files: tuple[ArchiveFile, ...]
    periods: dict[str, frozenset[int]] | None
    """For each view. None rebuilds everything, because events may have moved between periods."""
    incomplete: frozenset[int] = frozenset()
    """Periods that keep their old answer, because some of their records never reached the archive."""
    expired: frozenset[int] = frozenset()
    """Periods that were asked for, and that keep their old answer because their raw records have expired."""


def choose(pinned: Snapshot, sealed: Snapshot, source: str, request: Request) -> Work:
    """`sealed` is a later snapshot, in which every commit up to the pinned cut is sealed."""
    definitions = pinned.definitions
    plans = [plan for plan in definitions.plans(source) if plan.name in request.views or not request.views]
    catalog = sealed.catalog(source)

    def within_cut(files: Iterable[ArchiveFile]) -> tuple[ArchiveFile, ...]:
        return tuple(file for file in files if file.last <= pinned.manifest.head)

    holes = [gap for gap in sealed.manifest.sources[source].gaps if gap.kind == "unsealed" and not gap.accepted]
    clock = definitions.clock(source)
    if plans and (within_cut(catalog.off_clock(clock)) or any(gap.clock != clock for gap in holes)):
        if holes:
            raise TwintideError(
                f"The times of {source} are read differently now, so all of it must be rebuilt. {holes[0].detail} "
                f"To rebuild without them, run `twintide accept-gap {source} --recompute`."
            )
        return Work(source, within_cut(catalog.files), None)

    known = pinned.periods(rejects_name(source))
    failed = known & pinned.held(source).keys()
    if request.days:
        first, last = request.days
        asked = {period for period in known if first <= moment(period, definitions.zone).date() <= last}
        wanted = {plan.name: asked for plan in plans}
    else:
        wanted = {plan.name: pinned.dirty(plan) | failed for plan in plans}
    touched = {period for periods in wanted.values() for period in periods}
    # A period that a check held back gets through only as a whole, with all its checks run again.
    wanted = {plan.name: wanted.get(plan.name, set()) | failed & touched for plan in definitions.plans(source)}
    # The source's own counts and rejects come with every period that is read.
    wanted[rejects_name(source)] = touched
    retained = pinned.retained(source, touched)
    incomplete = retained.intersection(period for gap in holes for period in gap.periods)
    needed = retained - incomplete
    periods = {
        view: kept for view, asked in wanted.items() if (kept := computable(pinned, source, view, asked & needed))
    }
    read = within_cut(catalog.holding(needed))
    return Work(source, read, periods, frozenset(incomplete), frozenset(touched - retained))


def computable(pinned: Snapshot, source: str, view: str, periods: Iterable[int]) -> frozenset[int]:
    """Those of the periods that have expired neither in the source nor in the view."""
    mark = pinned.history(view).expired
    return frozenset(period for period in pinned.retained(source, periods) if period >= mark)
