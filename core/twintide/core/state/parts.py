"""The immutable parts that the manifest names."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Self

from twintide.core.model import Model
from twintide.core.state.manifest import EVER, Offsets, Segment
from twintide.core.state.objects import KEY_LENGTH, birth

Value = int | str
Bounds = tuple[Value | None, Value | None, bool]
"""A column's least and greatest value in one tile, and whether it has NULLs. Dates and times are integers."""


class Tile(Model):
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

    def __add__(self, other: "Tally") -> "Tally":
        counts = {name: getattr(self, name) + getattr(other, name) for name in ("read", "duplicate", "rejected")}
        return Tally(**counts, failed=self.failed + other.failed, error=self.error or other.error)


class Piece(Model):
    """One view's share of a segment. It lists every period of the input, also those where it has no rows."""

    periods: dict[int, Tally] = {}
    tiles: tuple[Tile, ...] = ()

    @classmethod
    def joined(cls, pieces: Iterable["Piece"]) -> Self:
        periods: dict[int, Tally] = {}
        tiles: list[Tile] = []
        for piece in pieces:
            tiles += piece.tiles
            for period, tally in piece.periods.items():
                periods[period] = periods[period] + tally if period in periods else tally
        return cls(periods=periods, tiles=tuple(tiles))

    def within(self, periods: Iterable[int]) -> "Piece":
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


class Index(Model):
    """A speed segment's pieces by state id, and the inputs of its commits that may still be unsealed."""

    pieces: dict[str, Piece] = {}
    inputs: tuple[Input, ...] = ()

    @property
    def size(self) -> int:
        return sum(tile.size for piece in self.pieces.values() for tile in piece.tiles)


class Entry(Model):
    """A view's batch segment for one period."""

    cut: int
    basis: str
    piece: str
    tally: Tally


class Coverage(Model):
    entries: dict[int, Entry] = {}
    whole_cut: int = 0
    """The cut of the last run that rebuilt everything; it also covers periods that ceased to exist."""
    expired: int = EVER
    """Periods before this time have no rows, whatever the stream adds to them."""

    def cut(self, period: int) -> float:
        if period < self.expired:
            return math.inf
        entry = self.entries.get(period)
        return entry.cut if entry else self.whole_cut

    def since(self, mark: int) -> Self:
        """With all periods before a time expired."""
        entries = {period: entry for period, entry in self.entries.items() if period >= mark}
        return self.but(entries=entries, expired=max(mark, self.expired))


class Correction(Model):
    """What the last publication replaced."""

    periods: tuple[int, ...]
    before: Coverage
    """The replaced entries of those periods."""
    speed: tuple[Segment, ...]


class History(Coverage):
    correction: str | None = None


class ArchiveFile(Model):
    name: str
    first: int
    last: int
    records: int
    clock: str
    periods: tuple[int, ...]
    """Under that clock, the file has no record outside these periods."""
    arrived: int | None = None
    """For a file that was made from others, the arrival of the newest."""
    copies: int | None = None

    @property
    def arrival(self) -> int:
        return self.arrived or birth(self.name[-KEY_LENGTH:])


class Catalog(Model):
    files: tuple[ArchiveFile, ...] = ()

    @cached_property
    def clocks(self) -> set[str]:
        return {file.clock for file in self.files}


class Progress(Model):
    """How much of a landed file has been read, with the digests that recognise it again."""

    offset: int = 0
    line: int = 0
    header: str | None = None
    """In Latin-1, which keeps any bytes."""
    line_end: str = "\n"
    head: str = ""
    tail: str = ""


class Ledger(Model):
    files: dict[str, Progress] = {}


class Keys(Model):
    objects: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
