"""The Python client."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import duckdb
import pyarrow as pa

from twintide.core.engine import cause
from twintide.core.errors import TwintideError
from twintide.core.project.folder import open_project
from twintide.core.state.objects import Missing, Objects
from twintide.core.state.snapshot import Snapshot, read_snapshot
from twintide.core.store.address import Address
from twintide.serving.answer import Answer
from twintide.serving.diff import diff_rows
from twintide.serving.reading import Reading
from twintide.serving.render import engine
from twintide.serving.rows import Selection, view_rows
from twintide.serving.sql import Parameters, run_sql
from twintide.serving.status import reject_rows

CACHE_BYTES = 512 << 20
_MOST_TRIES = 3


def connect(project: str | Path | None = None, profile: str | None = None) -> "Reader":
    """A reader for the project in or above that folder. Keep it: it caches tiles, and threads can share it."""
    return Reader.at(open_project(project, profile).address)


class Reader:
    """Each call answers from the newest commit, and from that commit alone."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    @classmethod
    def at(cls, address: Address) -> Self:
        """The applied definitions are in the store, so its address is enough."""
        return cls(Objects(address.open(), CACHE_BYTES))

    def query(self, sql: str, params: Parameters | None = None) -> Answer:
        """One SELECT over views and reference tables. `params` gives the values of `$name`."""
        return self._answer(lambda reading: run_sql(reading, sql, params or {}))

    def view(
        self,
        name: str,
        *,
        where: Mapping[str, object] | None = None,
        start: object = None,
        end: object = None,
        by: Sequence[str] | None = None,
        grain: str | None = None,
        limit: int | None = None,
    ) -> Answer:
        """A view's rows. `where` gives a column one value or a list; `end` is excluded, unless it is a date."""
        texts = {
            column: list(map(str, value if isinstance(value, list | tuple | set) else [value]))
            for column, value in (where or {}).items()
        }
        first, last = (None if bound is None else str(bound) for bound in (start, end))
        selection = Selection(texts, first, last, [by] if isinstance(by, str) else by, grain, limit)
        return self._answer(lambda reading: view_rows(reading, reading.snapshot.plan(name), selection))

    def diff(self, view: str) -> Answer:
        """What the last batch run that covered the view corrected."""
        return self._answer(lambda reading: diff_rows(reading, reading.snapshot.plan(view)))

    def rejects(self, source: str, limit: int | None = None) -> Answer:
        return self._answer(lambda reading: reject_rows(reading, source, limit))

    def snapshot(self) -> Snapshot:
        snapshot = read_snapshot(self._objects)
        if snapshot.manifest.definitions is None:
            raise TwintideError("Nothing has run on this profile yet. Start with `twintide stream --once`.")
        return snapshot

    def _answer(self, rows: Callable[[Reading], pa.Table]) -> Answer:
        tries = 0
        while True:
            snapshot = self.snapshot()
            try:
                with engine(snapshot.definitions.zone).cursor() as db:
                    db.begin()
                    reading = Reading(snapshot, db)
                    return reading.answer(rows(reading))
            except duckdb.Error as error:
                raise TwintideError(f"The query failed: {cause(error)}") from None
            except Missing:
                # Garbage collection has overtaken the snapshot. If newer ones have holes too, the store is damaged.
                if (tries := tries + 1) == _MOST_TRIES:
                    raise
