"""Bugs to plant in the stream, which the checker must find although the next batch run covers their tracks."""

from unittest.mock import patch

from twintide.core.protocol.commit import Writer
from twintide.core.state.parts import Piece

BUGS = {
    "double-count": lambda piece: piece.but(tiles=piece.tiles * 2),
    "lost-commit": lambda piece: Piece(periods=piece.periods),
}


def planted(bug, number):
    """Spoil the commit with this number."""
    sound = Writer.commit

    def commit(writer, pieces, *rest):
        if writer.snapshot.manifest.head + 1 == number:
            pieces = {view: BUGS[bug](piece) for view, piece in pieces.items()}
        return sound(writer, pieces, *rest)

    return patch.object(Writer, "commit", commit)
