"""The immutable parts that the manifest names."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from twintide.core.model import Model
from twintide.core.state.manifest import EVER, Offsets, Segment
from twintide.core.state.objects import Objects
from twintide.core.state.pages import Digest, Link, Page

Value = int | str
Bounds = tuple[Value | None, Value | None, bool]
"""A column's least and greatest value in one tile, and whether it has NULLs. Dates and times are integers."""


@dataclass(frozen=True, slots=True)
class Tile:
    """No `Model`, which takes twice the room: a job holds one for every few thousand events."""

    key: str
    relation: int
    rows: int
    size: int
    bounds: dict[str, Bounds]


class Tally(Model):
    """What became of one period's records. A source counts the first three; a view, the events that it failed on."""

    read: int = 0
    duplicate: int = 0
    rejected: int = 0
    failed: int = 0
    error: str = ""
    """Why a view failed; for a source, the commonest reason wherever a task rejected nearly all its records."""

    def __add__(self, other: Tally) -> Tally:
        counts = {name: getattr(self, name) + getattr(other, name) for name in ("read", "duplicate", "rejected")}
        return Tally(**counts, failed=self.failed + other.failed, error=self.error or other.error)


class Piece(Model):
    """One view's share of a segment. It lists every period of the input, also those where it has no rows."""

    periods: dict[int, Tally] = {}
    tiles: tuple[Tile, ...] = ()

    @classmethod
    def joined(cls, pieces: Iterable[Piece]) -> Self:
        periods: dict[int, Tally] = {}
        tiles: list[Tile] = []
        for piece in pieces:
            tiles += piece.tiles
            for period, tally in piece.periods.items():
                periods[period] = periods[period] + tally if period in periods else tally
        return cls(periods=periods, tiles=tuple(tiles))

    def within(self, periods: Iterable[int]) -> Piece:
        """The same tiles, of whose rows only these periods' count."""
        kept = {period: self.periods[period] for period in periods if period in self.periods}
        return self if len(kept) == len(self.periods) else Piece(periods=kept, tiles=self.tiles if kept else ())


class Range(Model):
    topic: str
    topic_id: str
    start: Offsets
    end: Offsets


class Input(Model):
    """What a commit read from one source: a range of a topic, a file that is already in the archive, or both."""

    commit: int
    source: str
    clock: str
    records: int
    periods: tuple[int, ...]
    range: Range | None = None
    file: str | None = None


def reading(source: str, clock: str) -> str:
    return f"{source} {clock}"


class Backlog(Page[int, tuple[Input, ...]]):
    """Inputs by commit."""

    @staticmethod
    def digest(value: tuple[Input, ...]) -> Digest:
        tags = frozenset(reading(read.source, read.clock) for read in value)
        return Digest(tags=tags, spans={"commit": (value[0].commit, value[0].commit)})


class Index(Model):
    """A speed segment's pieces by state id, and the inputs of its commits that may still be unsealed."""

    pieces: dict[str, Piece] = {}
    apart: dict[str, str] = {}
    """The keys of the large pieces, which a reader of another view should not have to decode."""
    inputs: tuple[Input, ...] = ()
    """For a single commit."""
    backlog: tuple[Link, ...] = ()
    """For a fold, since readers don't need its inputs."""


NO_TALLY = Tally()
TALLIED = "tallied"


class Entry(Model):
    """A view's batch segment for one period."""

    cut: int
    basis: str
    piece: str
    tally: Tally


class Coverage(Page[int, Entry]):
    whole_cut: int = 0
    """The cut of the last run that rebuilt everything; it also covers periods that ceased to exist."""
    expired: int = EVER
    """Periods before this time have no rows, whatever the stream adds to them."""

    @staticmethod
    def digest(value: Entry) -> Digest:
        tags = {value.basis} if value.tally == NO_TALLY else {value.basis, TALLIED}
        return Digest(tags=frozenset(tags), spans={"cut": (value.cut, value.cut)})

    @cached_property
    def newest_cut(self) -> int:
        return max([self.whole_cut, *(link.spans["cut"][1] for link in self.links), *self._cuts(self.entries).values()])

    def covered(self, objects: Objects, periods: Collection[int], commit: int) -> set[int]:
        """Those of the periods whose cut has reached a commit. For a commit since the last run, no page is read."""
        cuts = self._cuts(self.pick(objects, periods)) if commit <= self.newest_cut else {}
        return {period for period in periods if self._cut(cuts, period) >= commit}

    def _cut(self, cuts: Mapping[int, int], period: int) -> float:
        return math.inf if period < self.expired else cuts.get(period, self.whole_cut)

    @staticmethod
    def _cuts(entries: Mapping[int, Entry]) -> dict[int, int]:
        return {period: entry.cut for period, entry in entries.items()}


class Correction(Model):
    """What the last publication replaced."""

    periods: tuple[int, ...]
    before: Coverage
    """The replaced entries of those periods, with no links."""
    speed: tuple[Segment, ...]


class Progress(Model):
    """How much of a landed file has been read, with the digests that recognise it again."""

    offset: int = 0
    line: int = 0
    header: str | None = None
    """In Latin-1, which keeps any bytes."""
    line_end: str = "\n"
    head: str = ""
    tail: str = ""
    in_array: bool = False
    packed: str = ""
    """The signature of a compressed file that has been read to its end. The rest is about what it holds."""
    missed: int = 0
    """When the file was found to be gone, in epoch seconds."""


class Ledger(Page[str, Progress]):
    """Every file that was ever read, by name."""

    @staticmethod
    def digest(value: Progress) -> Digest:
        seen = value.missed or -EVER
        return Digest(spans={"seen": (seen, seen)})


class Keys(Model):
    objects: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    more: tuple[str, ...] = ()
    """Parts that go on with the lists."""
