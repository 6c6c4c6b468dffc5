"""What the batch layer has published for a view."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Self

from twintide.core.model import Model
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Coverage, Entry

Run = tuple[int, int, int]
"""Evenly spaced periods, as the arguments of a range."""


class Base(Model):
    """For a view without time, the batch segments of all periods from `start` up to `end`, merged into one."""

    start: int
    end: int
    piece: str
    below: str | None = None
    """The shorter bases that went into it, which stand in for it when one of its periods changes."""


class Bases(Model):
    bases: tuple[Base, ...] = ()


class History(Coverage):
    runs: tuple[Run, ...] = ()
    """The periods that have an entry."""
    bases: tuple[Base, ...] = ()
    correction: str | None = None

    @cached_property
    def periods(self) -> frozenset[int]:
        return frozenset().union(*(range(*run) for run in self.runs))

    @cached_property
    def loose(self) -> list[int]:
        """The periods that are in no base."""
        periods = sorted(self.periods)
        for base in self.bases:
            del periods[bisect_left(periods, base.start) : bisect_left(periods, base.end)]
        return periods

    def pick(self, objects: Objects, keys: Iterable[int]) -> dict[int, Entry]:
        """No page is read for a period that has no entry."""
        return super().pick(objects, self.periods.intersection(keys))

    def revised(self, objects: Objects, born: int, changes: Mapping[int, Entry | None]) -> Self:
        """With these entries put in or taken out, and without the bases that they outdate."""
        periods = {*self.periods, *changes} - {period for period, entry in changes.items() if entry is None}
        bases = tuple(_untouched(objects, self.bases, changes))
        return self.changed(objects, born, changes).but(runs=_runs(sorted(periods)), bases=bases)


def _untouched(objects: Objects, bases: Iterable[Base], periods: Collection[int]) -> Iterable[Base]:
    for base in bases:
        if inside := [period for period in periods if base.start <= period < base.end]:
            yield from _untouched(objects, objects.part(Bases, base.below).bases, inside)
        else:
            yield base


def _runs(periods: Iterable[int]) -> tuple[Run, ...]:
    runs: list[list[int]] = []
    for period in periods:
        if runs and runs[-1][2] in (0, period - runs[-1][1]):
            runs[-1][1:] = period, period - runs[-1][1]
        else:
            runs.append([period, period, 0])
    return tuple((first, last + 1, step or 1) for first, last, step in runs)
