"""The shared store: one HBase table for each project, reached through Thrift gateways."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import happybase
from Hbase_thrift import AlreadyExists, Mutation
from Hbase_thrift import IOError as ServerError
from thriftpy2.thrift import TApplicationException, TException

from twintide.core.errors import TwintideError

T = TypeVar("T")

_MANIFEST_ROW, _MANIFEST_CELL = b"~manifest", b"m:manifest"
_MARK = b"k:"
"""An empty cell beside each object, in a family of its own, so that listing keys reads no values."""
_FAMILY = {"max_versions": 1, "block_cache_enabled": True, "bloom_filter_type": "ROW"}
FAMILIES: dict[str, dict[str, object]] = {"v": _FAMILY, "k": _FAMILY, "m": {**_FAMILY, "in_memory": True}}
_CELL_BYTES = 4 << 20
_REQUEST_BYTES = 8 << 20
_ROWS_A_GET = 64
_ROWS_A_SCAN = 5000
_DENIED = "AccessDeniedException"
_REFUSALS = {
    _DENIED: "Have an administrator run what `twintide ddl --user NAME` prints, with the Thrift server's user as NAME.",
    "NoSuchColumnFamilyException": "Give the table the families that `twintide ddl` prints.",
}
"""What waiting doesn't cure, and what does."""
_FOR_EVER = 2**31 - 1


def table_name(project: str) -> str:
    return f"twintide_{project}"


class _Connection(happybase.Connection):  # type: ignore[misc]
    def __init__(self, server: str, timeout: float) -> None:
        self.owner = os.getpid()
        host, _, port = server.rpartition(":")
        super().__init__(host, int(port), timeout=int(timeout * 1000))

    def __del__(self) -> None:
        """Only let go of the socket. happybase would shut it down, in a forked child for the parent too."""


class HBaseStore:
    def __init__(self, servers: Sequence[str], project: str, patience: float = 0, timeout: float = 30) -> None:
        self.table = table_name(project)
        self._servers = list(servers)
        self._patience = patience
        self._timeout = timeout
        self._idle: list[_Connection] = []
        self._reached = False

    def create(self) -> None:
        """On a table that exists, this needs only the right to read it."""

        def create(connection: _Connection) -> None:
            with suppress(AlreadyExists):
                connection.create_table(self.table, FAMILIES)
            # Another process may still be making the table.
            connection.table(self.table).row(_MANIFEST_ROW)

        patience = max(self._patience, 10)
        if not self.exists(patience):
            self._call(create, patience=patience)

    def exists(self, patience: float | None = None) -> bool:
        """Fails if the table lacks a family."""

        def read(connection: _Connection) -> bool:
            connection.table(self.table).row(_MANIFEST_ROW, list(FAMILIES))
            return True

        return self._call(read, absent=False, patience=patience)

    def lifetimes(self) -> dict[str, int] | None:
        """The seconds after which cells expire, for families where they do. None if the user may not know."""

        def describe(connection: _Connection) -> dict[str, int] | None:
            try:
                families = connection.table(self.table).families()
            except ServerError as error:
                # HBase describes a table only to those who may alter it.
                if _DENIED in _message(error):
                    return None
                raise
            seconds = {name: families[name.encode()]["time_to_live"] for name in FAMILIES}
            return {name: life for name, life in seconds.items() if life != _FOR_EVER}

        return self._call(describe)

    def put(self, objects: Mapping[str, bytes]) -> None:
        request: dict[str, bytes] = {}
        size = 0
        for key, value in objects.items():
            request[key] = value
            if (size := size + len(value)) >= _REQUEST_BYTES:
                self._put(request)
                request, size = {}, 0
        if request:
            self._put(request)

    def _put(self, objects: Mapping[str, bytes]) -> None:
        def send(connection: _Connection) -> None:
            batch = connection.table(self.table).batch()
            for key, value in objects.items():
                starts = range(0, len(value) or 1, _CELL_BYTES)
                cells = {b"v:%04d" % n: value[start : start + _CELL_BYTES] for n, start in enumerate(starts)}
                batch.put(key.encode(), {**cells, _MARK: b""})
            batch.send()

        self._call(send)

    def get(self, keys: Collection[str]) -> dict[str, bytes]:
        rows = [key.encode() for key in keys]
        found = {}
        for start in range(0, len(rows), _ROWS_A_GET):
            for row, cells in self._rows(rows[start : start + _ROWS_A_GET], b"v"):
                found[row.decode()] = b"".join(cells[column] for column in sorted(cells))
        return found

    def scan_keys(self) -> Iterator[str]:
        start = b""
        while page := self._page(start):
            yield from (row.decode() for row in page)
            start = page[-1] + b"\0"

    def _page(self, start: bytes) -> list[bytes]:
        def scan(connection: _Connection) -> list[bytes]:
            rows = connection.table(self.table).scan(start, columns=[b"k"], limit=_ROWS_A_SCAN)
            return [row for row, _ in rows]

        return self._call(scan, absent=[])

    def delete(self, keys: Collection[str]) -> None:
        def send(connection: _Connection) -> None:
            with connection.table(self.table).batch(batch_size=1000, wal=True) as batch:
                for key in keys:
                    batch.delete(key.encode(), [b"v", b"k"])

        self._call(send)

    def read_manifest(self) -> bytes | None:
        return next((cells[_MANIFEST_CELL] for _, cells in self._rows([_MANIFEST_ROW], b"m")), None)

    def swap_manifest(self, old: bytes | None, new: bytes) -> bool:
        cell, put = (self.table.encode(), _MANIFEST_ROW, _MANIFEST_CELL), Mutation(False, _MANIFEST_CELL, new)
        return bool(self._call(lambda connection: connection.client.checkAndPut(*cell, old, put, {})))

    def _rows(self, rows: list[bytes], family: bytes) -> list[tuple[bytes, dict[bytes, bytes]]]:
        return self._call(lambda connection: connection.table(self.table).rows(rows, [family]), absent=[])

    def _call(self, request: Callable[[Any], T], absent: T | None = None, patience: float | None = None) -> T:
        """Make a request that is safe to repeat. `absent` is its answer when the table doesn't exist."""
        deadline = time.monotonic() + (self._patience if patience is None else patience)
        tries = 0
        while True:
            connection = None
            try:
                connection = (None if tries else self._take_idle()) or _Connection(self._servers[0], self._timeout)
                self._reached = True
                answer = request(connection)
            except (TException, OSError) as error:
                # After a time-out, the late reply would be taken for the answer to the next request.
                if connection:
                    connection.close()
                message = _message(error)
                if absent is not None and isinstance(error, ServerError) and "TableNotFound" in message:
                    return absent
                # One try may have met a socket that the server closed; then each server gets a new one.
                if (tries := tries + 1) > len(self._servers):
                    if time.monotonic() > deadline or not self._reached or _cure(message):
                        raise self._failure(error, message) from error
                    time.sleep(min(0.05 * tries, 1))
                self._servers = [*self._servers[1:], self._servers[0]]
            else:
                self._idle.append(connection)
                return answer

    def _take_idle(self) -> _Connection | None:
        with suppress(IndexError):
            while (connection := self._idle.pop()).owner != os.getpid():
                pass
            return connection
        return None

    def _failure(self, error: Exception, message: str) -> TwintideError:
        servers = ", ".join(self._servers)
        if isinstance(error, ServerError):
            reason = re.sub(r"^(?:[\w.$]+Exception: )+", "", message.splitlines()[0]).partition(" in region ")[0]
            return TwintideError(
                f"HBase at {servers} refused a request on {self.table}: {reason.rstrip('. ')}. "
                + (_cure(message) or "Check the table, the master and the region servers in HBase.")
            )
        if isinstance(error, TApplicationException) and error.type == TApplicationException.UNKNOWN_METHOD:
            return TwintideError(
                f"{servers} serves another interface than HBase's Thrift1, such as Thrift2. "
                "Run `hbase thrift start`, and give its address as hbase.thrift in the profile."
            )
        return TwintideError(
            f"HBase's Thrift server doesn't answer at {servers}. "
            "Start it with `twintide stack up`, or correct hbase.thrift in the profile."
        )


def _message(error: Exception) -> str:
    text = getattr(error, "message", None) or error
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)


def _cure(message: str) -> str | None:
    return next((cure for refusal, cure in _REFUSALS.items() if refusal in message), None)
