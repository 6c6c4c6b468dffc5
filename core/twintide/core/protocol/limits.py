"""What keeps the manifest, and the indexes that every reader loads, small."""

from collections.abc import Iterable, Mapping

from twintide.core.errors import TwintideError, counted
from twintide.core.state.manifest import Gap, Manifest, Segment
from twintide.core.state.objects import Objects, dump_model
from twintide.core.state.parts import Index, Piece

MOST_MANIFEST_BYTES = 2 << 20
"""For commits and new views. A pin can double it, and HBase takes 10 MB in a cell."""
MOST_GAPS = 20
MOST_TILES = 256


def within_limit(manifest: Manifest) -> Manifest:
    if len(dump_model(manifest)) > MOST_MANIFEST_BYTES:
        partitions = sum(len(topic.offsets) for source in manifest.sources.values() for topic in source.topics.values())
        raise TwintideError(
            f"The manifest would pass its limit of {MOST_MANIFEST_BYTES:,} bytes, with "
            f"{counted(len(manifest.speed), 'speed segment')}, {counted(partitions, 'partition')} and "
            f"{counted(len(manifest.views) - len(manifest.sources), 'view')}. "
            "Fold the segments with `twintide upkeep`, or split the project."
        )
    return manifest


def write_segment(
    objects: Objects, born: int, after: int, last: int, pieces: Mapping[str, Piece], inputs: Index
) -> Segment:
    """Store a speed segment's index, which `inputs` is but for the pieces."""
    large = {state: piece for state, piece in pieces.items() if len(piece.tiles) > MOST_TILES}
    small = {state: piece for state, piece in pieces.items() if state not in large}
    index = inputs.but(pieces=small, apart=objects.write_all(large, born) if large else {})
    size = sum(tile.size for piece in pieces.values() for tile in piece.tiles)
    return Segment(index=objects.write(index, born), after=after, last=last, size=size)


def few_gaps(gaps: Iterable[Gap]) -> tuple[Gap, ...]:
    """Past `MOST_GAPS`, a loss joins the last one that is like it, which then names the periods of both."""
    kept: list[Gap] = []
    for gap in gaps:
        kind = gap.kind, gap.accepted, gap.clock
        alike = [n for n, each in enumerate(kept) if (each.kind, each.accepted, each.clock) == kind]
        if len(alike) < MOST_GAPS or gap.kind == "stopped":
            kept.append(gap)
        else:
            old, detail = kept[alike[-1]], f"{gap.detail} More was lost before."
            periods = tuple(sorted({*old.periods, *gap.periods}))
            kept[alike[-1]] = gap.but(detail=detail, periods=periods, noticed=max(old.noticed, gap.noticed))
    return tuple(kept)
