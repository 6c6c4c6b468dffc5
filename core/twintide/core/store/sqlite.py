"""The embedded store: one SQLite file that the processes of one machine share."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from twintide.core.errors import TwintideError

_SCHEMA = """
    PRAGMA page_size = 32768;
    CREATE TABLE objects (key TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE manifest (value BLOB);
    INSERT INTO manifest VALUES (NULL);
    PRAGMA journal_mode = WAL;
"""
_AMONG = "key IN (SELECT value FROM json_each(?))"


class SQLiteStore:
    """Each call has a connection of its own, which is cheap and makes threads and forks safe."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def create(self) -> None:
        if self._path.exists():
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # Linking a finished file into place means that nobody opens a store that lacks its tables.
        with TemporaryDirectory(dir=self._path.parent) as folder:
            draft = Path(folder, "store")
            with closing(sqlite3.connect(draft)) as db:
                db.executescript(_SCHEMA)
            try:
                self._path.hardlink_to(draft)
            except FileExistsError:
                return

    def put(self, objects: Mapping[str, bytes]) -> None:
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO objects VALUES (?, ?)", objects.items())

    def get(self, keys: Collection[str]) -> dict[str, bytes]:
        return dict(self._select(f"SELECT key, value FROM objects WHERE {_AMONG}", json.dumps(list(keys))))

    def scan_keys(self) -> Iterator[str]:
        return (key for key, _ in self._select("SELECT key, x'' FROM objects"))

    def delete(self, keys: Collection[str]) -> None:
        with self._transaction() as db:
            db.execute(f"DELETE FROM objects WHERE {_AMONG}", [json.dumps(list(keys))])

    def read_manifest(self) -> bytes | None:
        return dict(self._select("SELECT 'manifest', value FROM manifest")).get("manifest")

    def swap_manifest(self, old: bytes | None, new: bytes) -> bool:
        with self._transaction() as db:
            return db.execute("UPDATE manifest SET value = ? WHERE value IS ?", [new, old]).rowcount == 1

    def _select(self, sql: str, *parameters: str) -> list[tuple[str, bytes]]:
        if not self._path.exists():
            return []
        with self._transaction() as db:
            return db.execute(sql, parameters).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True, timeout=120)) as db, db:
                yield db
        except sqlite3.DatabaseError as error:
            raise TwintideError(f"The store {self._path} can't be used: {error}.") from error
