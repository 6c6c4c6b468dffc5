"""The shared store: one HBase table for each project, reached through Thrift gateways."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from twintide.core.store.gateways import DENIED, AlreadyExists, Connection, Gateways, Mutation, ServerError, message_of

_MANIFEST_ROW, _MANIFEST_CELL = b"~manifest", b"m:manifest"
_MARK = b"k:"
"""An empty cell beside each object, in a family of its own, so that listing keys reads no values."""
_FAMILY = {"max_versions": 1, "block_cache_enabled": True, "bloom_filter_type": "ROW"}
FAMILIES: dict[str, dict[str, object]] = {"v": _FAMILY, "k": _FAMILY, "m": {**_FAMILY, "in_memory": True}}
_COUNT = b"v:cells"
"""For an object of several cells, how many. It is written last, along with the first cell."""
_CELL_BYTES = 1 << 20
_REQUEST_BYTES = 8 << 20
_CELLS_A_GET = 64
_ROWS_A_SCAN = 5000
_FOR_EVER = 2**31 - 1


def table_name(project: str) -> str:
    return f"twintide_{project}"


def _column(number: int) -> bytes:
    return b"v:%04d" % number


class HBaseStore:
    def __init__(self, servers: Sequence[str], project: str, patience: float = 0, timeout: float = 10) -> None:
        """A request waits out an outage for `patience` seconds, and gateways that are only silent for `timeout`."""
        self.table = table_name(project)
        self._gateways = Gateways(servers, self.table, timeout)
        self._patience = patience

    def create(self) -> None:
        """On a table that exists, this needs only the right to read it."""

        def create(connection: Connection) -> None:
            with suppress(AlreadyExists):
                connection.create_table(self.table, FAMILIES)
            # Another process may still be making the table.
            connection.table(self.table).row(_MANIFEST_ROW)

        patience = max(self._patience, 10)
        if not self.exists(patience):
            self._gateways.call(create, patience, making=True)

    def exists(self, patience: float | None = None) -> bool:
        """Fails if the table lacks a family."""

        def read(connection: Connection) -> bool:
            connection.table(self.table).row(_MANIFEST_ROW, list(FAMILIES))
            return True

        return self._call(read, absent=False, patience=patience)

    def lifetimes(self) -> dict[str, int] | None:
        """The seconds after which cells expire, for families where they do. None if the user may not know."""

        def describe(connection: Connection) -> dict[str, int] | None:
            try:
                families = connection.table(self.table).families()
            except ServerError as error:
                # HBase describes a table only to those who may alter it.
                if DENIED in message_of(error):
                    return None
                raise
            seconds = {name: families[name.encode()]["time_to_live"] for name in FAMILIES}
            return {name: life for name, life in seconds.items() if life != _FOR_EVER}

        return self._call(describe)

    def put(self, objects: Mapping[str, bytes]) -> None:
        """A large object takes several requests, and can be read once its first cell is there."""
        request: dict[bytes, dict[bytes, bytes]] = {}
        size = 0
        for key, value in objects.items():
            count = -(-len(value) // _CELL_BYTES) or 1
            for number in reversed(range(count)):
                cells = request.setdefault(key.encode(), {_MARK: b""})
                cell = cells[_column(number)] = value[number * _CELL_BYTES : (number + 1) * _CELL_BYTES]
                if number == 0 and count > 1:
                    cells[_COUNT] = b"%d" % count
                if (size := size + len(cell)) >= _REQUEST_BYTES:
                    self._put(request)
                    request, size = {}, 0
        if request:
            self._put(request)

    def _put(self, rows: Mapping[bytes, Mapping[bytes, bytes]]) -> None:
        def send(connection: Connection) -> None:
            batch = connection.table(self.table).batch()
            for row, cells in rows.items():
                batch.put(row, cells)
            batch.send()

        self._call(send)

    def get(self, keys: Collection[str]) -> dict[str, bytes]:
        rows, first = [key.encode() for key in keys], _column(0)
        found = {}
        for start in range(0, len(rows), _CELLS_A_GET):
            for row, cells in self._rows(rows[start : start + _CELLS_A_GET], first, _COUNT):
                columns = list(map(_column, range(int(cells.get(_COUNT, 1)))))
                for at in range(1, len(columns), _CELLS_A_GET):
                    cells.update(*(more for _, more in self._rows([row], *columns[at : at + _CELLS_A_GET])))
                # It may have been deleted between two requests.
                if all(column in cells for column in columns):
                    found[row.decode()] = b"".join(cells[column] for column in columns)
        return found

    def scan_keys(self) -> Iterator[str]:
        start = b""
        while page := self._page(start):
            yield from (row.decode() for row in page)
            start = page[-1] + b"\0"

    def _page(self, start: bytes) -> list[bytes]:
        def scan(connection: Connection) -> list[bytes]:
            rows = connection.table(self.table).scan(start, columns=[b"k"], limit=_ROWS_A_SCAN)
            return [row for row, _ in rows]

        return self._call(scan, absent=[])

    def delete(self, keys: Collection[str]) -> None:
        def send(connection: Connection) -> None:
            with connection.table(self.table).batch(batch_size=1000, wal=True) as batch:
                for key in keys:
                    batch.delete(key.encode(), [b"v", b"k"])

        self._call(send)

    def read_manifest(self) -> bytes | None:
        return next((cells[_MANIFEST_CELL] for _, cells in self._rows([_MANIFEST_ROW], b"m")), None)

    def swap_manifest(self, old: bytes | None, new: bytes) -> bool:
        cell, put = (self.table.encode(), _MANIFEST_ROW, _MANIFEST_CELL), Mutation(False, _MANIFEST_CELL, new)
        return bool(self._call(lambda connection: connection.client.checkAndPut(*cell, old, put, {})))

    def _rows(self, rows: list[bytes], *columns: bytes) -> list[tuple[bytes, dict[bytes, bytes]]]:
        return self._call(lambda connection: connection.table(self.table).rows(rows, columns), absent=[])

    def _call[T](self, request: Callable[[Connection], T], absent: T | None = None, patience: float | None = None) -> T:
        """Make a request that is safe to repeat. `absent` is its answer when the table doesn't exist."""

        def answer(connection: Connection) -> T:
            try:
                return request(connection)
            except ServerError as error:
                if absent is not None and "TableNotFound" in message_of(error):
                    return absent
                raise

        return self._gateways.call(answer, self._patience if patience is None else patience)
