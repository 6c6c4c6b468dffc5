"""The stream's side: one writer, which adds a speed segment and moves the input position in the same swap."""

from collections.abc import Callable, Mapping
from typing import Self

from twintide.core.errors import TwintideError
from twintide.core.plan import rejects_name
from twintide.core.protocol.limits import within_limit, write_segment
from twintide.core.protocol.swap import Conflict, new_id, require, swap
from twintide.core.state.manifest import Lease, Manifest, Position
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Index, Input, Piece, Range, Tally
from twintide.core.state.snapshot import Snapshot

LEASE_MS = 30_000


class Displaced(TwintideError):
    def __init__(self) -> None:
        super().__init__("Another stream has started for this project, so this one stops. Nothing is lost.")


class Redefined(Conflict):
    """New definitions were applied, so work that used the old ones must be done again."""


class Writer:
    """Its snapshot is the manifest that its own last swap made, which has the position to go on from."""

    def __init__(self, lease: str, snapshot: Snapshot) -> None:
        self._lease = lease
        self.snapshot = snapshot
        self.intake: dict[str, Tally] = {}
        """What became of each source's records, since whoever watches it last took them out."""

    @classmethod
    def claim(cls, objects: Objects, *, displace: bool = True) -> Self:
        """Become the writer. Unless it may displace a live one, this raises `Displaced`."""
        lease = new_id()

        def claim(manifest: Manifest) -> Manifest:
            if not displace and manifest.writer and manifest.writer.live(objects.clock()):
                raise Displaced
            writer = Lease(id=lease, expires=objects.clock() + LEASE_MS)
            return manifest.but(writer=writer, stream=lease if displace else manifest.stream)

        return cls(lease, swap(objects, claim))

    def renew(self) -> Snapshot:
        """Show that the writer lives. Any thread may call this."""
        return swap(self.snapshot.objects, self._renewed)

    def reclaim(self) -> None:
        """Go on from wherever the manifest is, also if a batch run stood in meanwhile; not if a stream started."""

        def reclaim(manifest: Manifest) -> Manifest:
            if manifest.stream == self._lease:
                manifest = manifest.but(writer=Lease(id=self._lease, expires=0))
            return self._renewed(manifest)

        self.snapshot = swap(self.snapshot.objects, reclaim)

    def release(self) -> None:
        def release(manifest: Manifest) -> Manifest:
            return manifest.but(writer=None) if self._holds(manifest) else manifest

        swap(self.snapshot.objects, release)

    def verify(self, manifest: Manifest) -> None:
        """Raise unless work that started from the writer's snapshot can be committed on top of `manifest`."""
        if not self._holds(manifest) or manifest.head != self.snapshot.manifest.head:
            raise Displaced
        if manifest.definitions != self.snapshot.manifest.definitions:
            raise Redefined("The project was applied again.")
        for name, source in self.snapshot.manifest.sources.items():
            current = manifest.sources[name]
            require(current.topics == source.topics, f"A gap in {name} was accepted.")
            # Committing input that was reported as unread would leave a gap that can never be accepted.
            unread = (gap for gap in current.gaps if gap.kind == "unread" and not gap.accepted)
            require(all(gap in source.gaps for gap in unread), f"A gap in {name} was found.")

    def commit(
        self,
        pieces: Mapping[str, Piece],
        born: int,
        ranges: Mapping[str, Range],
        files: Mapping[str, str] = {},
        advance: Callable[[Manifest], Manifest] = lambda manifest: manifest,
    ) -> int:
        """Add the views' pieces, and count the records. Each source has its range, its archive file, or both.

        `advance` records any progress that the ranges don't imply. With no records, only the position moves.
        """
        snapshot = self.snapshot
        objects, number = snapshot.objects, snapshot.manifest.head + 1
        inputs = tuple(
            Input(
                commit=number,
                source=source,
                clock=snapshot.definitions.clock(source),
                records=sum(tally.read for tally in intake.periods.values()),
                periods=tuple(intake.periods),
                range=ranges.get(source),
                file=files.get(source),
            )
            for source in {**ranges, **files}
            if (intake := pieces.get(rejects_name(source)))
        )
        by_state = {snapshot.manifest.views[view].id: piece for view, piece in pieces.items()}
        added = write_segment(objects, born, number - 1, number, by_state, Index(inputs=inputs)) if inputs else None

        def commit(manifest: Manifest) -> Manifest:
            self.verify(manifest)
            for source, read in ranges.items():
                moved = {read.topic: Position(topic_id=read.topic_id, offsets=read.end)}
                manifest = manifest.with_source(source, topics=manifest.sources[source].topics | moved)
            if added:
                manifest = manifest.but(head=number, committed_at=objects.clock(), speed=(*manifest.speed, added))
            return within_limit(self._renewed(advance(manifest)))

        self.snapshot = swap(objects, commit, born)
        for source in (each.source for each in inputs):
            self.intake[source] = sum(pieces[rejects_name(source)].periods.values(), self.intake.get(source, Tally()))
        return sum(each.records for each in inputs)

    def _holds(self, manifest: Manifest) -> bool:
        return manifest.writer is not None and manifest.writer.id == self._lease

    def _renewed(self, manifest: Manifest) -> Manifest:
        if not self._holds(manifest):
            raise Displaced
        return manifest.but(writer=Lease(id=self._lease, expires=self.snapshot.objects.clock() + LEASE_MS))
