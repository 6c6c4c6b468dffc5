"""An answer: rows, and how far they can be trusted."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa

from twintide.serving.render import json_rows

Reason = Literal["building", "expired", "lost", "failed", "stale"]


@dataclass(frozen=True)
class Position:
    commit: int
    committed_at: datetime | None

    def document(self) -> dict[str, Any]:
        return {"commit": self.commit, "committed_at": _iso(self.committed_at)}


@dataclass(frozen=True)
class Gap:
    """A range of event time, from `start` up to `end`, in which a view isn't whole. None is unbounded."""

    view: str
    start: datetime | None
    end: datetime | None
    reason: Reason
    detail: str

    def document(self) -> dict[str, Any]:
        span = {"from": _iso(self.start), "to": _iso(self.end)}
        return {"view": self.view, **span, "reason": self.reason, "detail": self.detail}


@dataclass(frozen=True)
class Answer:
    rows: pa.Table
    settled: bool
    """Whether the batch layer alone answered for every period that was read, with no gap."""
    position: Position
    gaps: tuple[Gap, ...]
    zone: str

    def json(self) -> bytes:
        return self.json_with([json_rows(self.rows, self.zone)])[0]

    def json_with(self, arrays: Iterable[bytes]) -> list[bytes]:
        """For each JSON array, the answer with that as its rows."""
        rest = {
            "settled": self.settled,
            "position": self.position.document(),
            "gaps": [g.document() for g in self.gaps],
        }
        ending = json.dumps(rest)[1:].encode()
        return [b'{"rows": %s, %s\n' % (rows, ending) for rows in arrays]


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
