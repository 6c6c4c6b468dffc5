"""Input that Kafka has dropped: noticing it, and going on past it."""

from dataclasses import replace

from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import Extent
from twintide.core.protocol.limits import few_gaps
from twintide.core.protocol.swap import require, swap
from twintide.core.state.manifest import Gap, Manifest, Position
from twintide.core.state.objects import Objects
from twintide.core.state.snapshot import Snapshot, read_snapshot


def resume(position: Position | None, extent: Extent) -> tuple[Position, str | None]:
    """Where reading can go on, and what going on from there would skip."""
    if position is None:
        return Position(topic_id=extent.topic_id, offsets=extent.earliest), None
    if position.topic_id != extent.topic_id:
        loss = f"The topic {extent.topic} was deleted and made again, so what it had left unread is gone."
        return Position(topic_id=extent.topic_id, offsets=extent.earliest), loss
    offsets, losses = dict(position.offsets), []
    for partition, earliest in extent.earliest.items():
        wanted, latest = position.offsets.get(partition, 0), extent.latest[partition]
        offsets[partition] = min(max(wanted, earliest), latest)
        if wanted < earliest:
            losses.append(f"dropped offsets {wanted} to {earliest - 1} of partition {partition} unread")
        elif wanted > latest:
            losses.append(f"cut partition {partition} back from offset {wanted} to {latest}")
    return position.but(offsets=offsets), f"Kafka {' and '.join(losses)}, in {extent.topic}." if losses else None


def require_whole(snapshot: Snapshot, source: str, extent: Extent) -> Position:
    """The position to read on from. If input is gone, record that for answers to report, and raise."""
    topics = snapshot.manifest.sources[source].topics
    position, loss = resume(topics.get(extent.topic), extent)
    if not loss:
        return position
    rewinds = _reaching(extent, topics[extent.topic]) != extent
    gap = Gap(kind="unread", detail=loss, noticed=snapshot.objects.clock(), rewinds=rewinds)

    def record(manifest: Manifest) -> Manifest:
        # Kafka may have dropped only what another writer has read since the snapshot.
        require(manifest.sources[source].topics == topics, "The position moved on meanwhile.")
        return _with_gap(manifest, source, gap)

    swap(snapshot.objects, record)
    raise TwintideError(f"{loss} To go on without it, run `twintide accept-gap {source}`.")


def accept(objects: Objects, source: str, extent: Extent | None, *, recompute: bool = False) -> list[Gap]:
    """Move the position past unread input. With `recompute`, also give up what only the stream has counted."""
    snapshot = read_snapshot(objects)
    before, clock = snapshot.manifest.sources[source], snapshot.definitions.clock(source)
    accepted = [gap for gap in before.gaps if recompute and gap.kind == "unsealed" and not gap.accepted]
    topics, unread = dict(before.topics), None
    if extent and extent.topic in topics:
        # The extent is older than the snapshot, so only a stream's word tells a cut from the stream's own progress.
        if not any(gap.rewinds and not gap.accepted for gap in before.gaps):
            extent = _reaching(extent, topics[extent.topic])
        position, loss = resume(topics[extent.topic], extent)
        if loss:
            topics[extent.topic] = position
            unread = Gap(kind="unread", detail=loss, noticed=objects.clock(), accepted=True)

    def change(manifest: Manifest) -> Manifest:
        require(manifest.definitions == snapshot.manifest.definitions, "The project was applied meanwhile. Try again.")
        same = {gap.but(accepted=False) for gap in manifest.sources[source].gaps}
        require(same.issuperset(accepted), "More records were lost meanwhile. Try again.")
        if unread:
            require(manifest.sources[source].topics == before.topics, "The stream moved on meanwhile. Try again.")
            manifest = _with_gap(manifest.with_source(source, topics=topics), source, unread)
        gaps = (gap.but(accepted=True) if gap in accepted else gap for gap in manifest.sources[source].gaps)
        return manifest.with_source(source, gaps=tuple(gap.under(clock) for gap in gaps))

    swap(objects, change)
    return [*accepted, *filter(None, [unread])]


def _reaching(extent: Extent, position: Position) -> Extent:
    """The extent, with no partition ending before the position."""
    if position.topic_id != extent.topic_id:
        return extent
    return replace(
        extent, latest={part: max(end, position.offsets.get(part, 0)) for part, end in extent.latest.items()}
    )


def _with_gap(manifest: Manifest, source: str, gap: Gap) -> Manifest:
    """A gap that hasn't been accepted only grows, so the newest description replaces it."""
    others = (each for each in manifest.sources[source].gaps if each.accepted or each.kind != "unread")
    return manifest.with_source(source, gaps=few_gaps((*others, gap)))
