"""The manifest: the one mutable cell. A `str` described as a part is the key of an immutable object."""

from collections.abc import Mapping
from typing import Literal

from twintide.core.model import Model

EVER = -(2**62)
"""A time before every period."""
MOST_SKEW_MS = 3_600_000
Offsets = dict[int, int]
"""For each partition, the offset of the next record."""


class Segment(Model):
    """State rows from the commits after `after`, up to and including `last`."""

    index: str
    after: int
    last: int
    size: int


class Lease(Model):
    id: str
    expires: int

    def live(self, now: int) -> bool:
        """One that was dated by a clock far ahead must not block the others until that time comes."""
        return now < self.expires < now + MOST_SKEW_MS


class Pin(Lease):
    """A batch run's hold on a cut. What it names is safe from garbage collection."""

    born: int
    cut: int
    definitions: str
    speed: tuple[Segment, ...]
    histories: tuple[str, ...] = ()
    """The views' histories at the cut, which the run reads even if a view is edited meanwhile."""


class ViewState(Model):
    id: str
    """Names the view's pieces in segments. It is new whenever the state changes meaning, so old rows never mix in."""
    fingerprint: str
    basis: str
    """The parser and reference tables in force. A period that was computed on another basis is stale."""
    since: int = 0
    """The head when the state was made: the stream answers only for later commits."""
    history: str | None = None


class Position(Model):
    topic_id: str
    offsets: Offsets


class Gap(Model):
    """Input that is missing from the archive, or that isn't being read."""

    kind: Literal["unread", "unsealed", "stopped"]
    detail: str
    noticed: int
    periods: tuple[int, ...] = ()
    """Known only where the stream had read the records."""
    clock: str = ""
    """The source's clock that gave those periods."""
    rewinds: bool = False
    """Whether going on means reading offsets again, because Kafka cut a partition back."""
    accepted: bool = False

    def under(self, clock: str) -> Gap:
        """Records that were given up can't be read again, so under another clock their periods are unknown."""
        if self.kind == "unsealed" and self.accepted and self.clock != clock:
            return self.but(kind="unread", periods=(), clock="")
        return self


class SourceState(Model):
    topics: dict[str, Position] = {}
    ledger: str | None = None
    catalog: str | None = None
    clocks: tuple[str, ...] = ()
    """Those under which the catalog's files were put into periods."""
    compacted: int = 0
    """Up to this commit, no archive files are left to merge."""
    gaps: tuple[Gap, ...] = ()
    reports: str | None = None
    held: str | None = None
    """A part with the periods that failed checks hold back, if there are any."""
    expired: int = EVER
    """Retention has deleted raw records of periods before this time, so none of those can be recomputed."""


class Garbage(Model):
    keys: str
    """A part that lists objects and archive files that no manifest has named since `found`."""
    found: int
    live: int = 0
    """How many were named then."""


class Manifest(Model):
    store: str = ""
    """A random id in the names of this store's archive files, so that it never deletes those of another."""
    version: int = 0
    operations: tuple[str, ...] = ()
    """The latest swaps' ids, by which a writer that lost a reply learns what happened."""
    definitions: str | None = None
    writer: Lease | None = None
    stream: str = ""
    """The lease of the stream that started last. A batch run can be the writer while that one is cut off."""
    pin: Pin | None = None
    floor: int = 0
    """No swap may name a new object that was born before this time."""
    garbage: Garbage | None = None
    head: int = 0
    committed_at: int | None = None
    sealed: int = 0
    speed: tuple[Segment, ...] = ()
    sources: dict[str, SourceState] = {}
    views: dict[str, ViewState] = {}

    def with_source(self, name: str, **changes: object) -> Manifest:
        return self.but(sources={**self.sources, name: self.sources[name].but(**changes)})

    def with_histories(self, keys: Mapping[str, str]) -> Manifest:
        return self.but(views=self.views | {view: self.views[view].but(history=key) for view, key in keys.items()})
