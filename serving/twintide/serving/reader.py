"""The Python client."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import duckdb
import pyarrow as pa

from twintide.core.engine import cause, cursor
from twintide.core.errors import TwintideError, UsageError
from twintide.core.project.folder import open_project
from twintide.core.state.manifest import Manifest
from twintide.core.state.objects import Missing, Objects, load_model
from twintide.core.state.snapshot import Snapshot
from twintide.core.store.address import Address
from twintide.serving.answer import Answer
from twintide.serving.diff import diff_rows
from twintide.serving.reading import Reading, answer
from twintide.serving.rows import Views
from twintide.serving.selection import Selection
from twintide.serving.sql import Parameters, run_sql
from twintide.serving.status import reject_rows

CACHE_BYTES = 512 << 20
_MOST_TRIES = 3


def connect(project: str | Path | None = None, profile: str | None = None) -> Reader:
    """A reader for the project in or above that folder. Keep it: it caches tiles, and threads can share it."""
    return Reader.at(open_project(project, profile).address)


class UnknownView(UsageError):
    """The applied project has no view of that name."""


class QueryFailed(TwintideError):
    """The engine failed on the rows that were asked for."""


class Reader:
    """Each call answers from the newest commit, and from that commit alone."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._latest: tuple[bytes, Views] | None = None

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
        texts = tuple(
            (column, tuple(map(str, value if isinstance(value, list | tuple | set) else [value])))
            for column, value in (where or {}).items()
        )
        first, last = (None if bound is None else str(bound) for bound in (start, end))
        keys = None if by is None else (by,) if isinstance(by, str) else tuple(by)
        selection = Selection(texts, first, last, keys, grain, limit)
        return self._read(lambda views: views.answer(views.snapshot.plan(name), selection))

    def render(self, name: str, selections: Sequence[Selection]) -> list[bytes | TwintideError]:
        """The JSON of several reads of a view, for little more than the cost of one. Each fails on its own."""

        def render(views: Views) -> list[bytes | TwintideError]:
            if name.lower() not in map(str.lower, views.snapshot.definitions.views):
                raise UnknownView(f"There is no view {name}.")
            return [*views.render(views.snapshot.plan(name), selections)]

        try:
            return self._read(render)
        except TwintideError as error:
            # Other errors are the store's or the name's, and so everyone's.
            if len(selections) == 1 or type(error) not in (UsageError, QueryFailed):
                return [error] * len(selections)
        half = len(selections) // 2
        return self.render(name, selections[:half]) + self.render(name, selections[half:])

    def diff(self, view: str) -> Answer:
        """What the last batch run that covered the view corrected."""
        return self._answer(lambda reading: diff_rows(reading, reading.snapshot.plan(view)))

    def rejects(self, source: str, limit: int | None = None) -> Answer:
        return self._answer(lambda reading: reject_rows(reading, source, limit))

    def snapshot(self) -> Snapshot:
        return self._newest().snapshot

    def _newest(self) -> Views:
        """The manifest is read every time. What was worked out from it is kept for as long as it is the same."""
        stored, latest = self._objects.store.read_manifest(), self._latest
        if latest and latest[0] == stored:
            return latest[1]
        if not stored or (manifest := load_model(Manifest, stored)).definitions is None:
            raise TwintideError("Nothing has run on this profile yet. Start with `twintide stream --once`.")
        self._latest = stored, (views := Views(Snapshot(self._objects, manifest)))
        return views

    def _answer(self, rows: Callable[[Reading], pa.Table]) -> Answer:
        def read(views: Views) -> Answer:
            with cursor(views.snapshot.definitions.zone) as db:
                db.begin()
                reading = Reading(views.snapshot, db)
                return answer(views.snapshot, rows(reading), reading.scopes)

        return self._read(read)

    def _read[T](self, read: Callable[[Views], T]) -> T:
        tries = 0
        while True:
            try:
                return read(self._newest())
            except duckdb.Error as error:
                raise QueryFailed(f"The query failed: {cause(error)}") from None
            except Missing:
                # Garbage collection has overtaken the snapshot. If newer ones have holes too, the store is damaged.
                if (tries := tries + 1) == _MOST_TRIES:
                    raise
