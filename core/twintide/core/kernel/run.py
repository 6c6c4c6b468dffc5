"""The kernel: what a task does with its records."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from math import ceil

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import PERIOD, Connection, connect, quote
from twintide.core.kernel.parser import Parsed, Parser
from twintide.core.kernel.partials import Partials, partials
from twintide.core.kernel.rejects import commonest_reason
from twintide.core.plan import Plan, rejects_name
from twintide.core.state.definitions import Definitions
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Piece, Tally
from twintide.core.state.scan import in_periods
from twintide.core.state.tiles import TileWriter
from twintide.core.store.base import Store

RUN_ROWS = 1_000_000
"""A view's rows for so many events make one sorted run. The more events, the less is left to merge."""
_RUN_BYTES = 112 << 20
_MOST_CELLS = 3_200_000
"""A key or a state of one group takes about 40 bytes while a view runs."""
_CHUNK_ROWS = 334_000
_CHUNK_BYTES = 68 << 20

Scope = Mapping[str, Collection[int]]
"""The periods to compute for each view."""


class Kernel:
    """One thread's engine for one set of definitions, with the reference tables loaded."""

    def __init__(self, db: Connection, definitions: Definitions) -> None:
        self.db, self.definitions = db, definitions
        self._parsers = {name: Parser(db, source) for name, source in definitions.sources.items()}
        self._fill: dict[str, float] = {}

    def parse(self, source: str, records: pa.Table, carry: tuple[str, ...] = ()) -> Iterator[Parsed]:
        return self._parsers[source].parse(records, carry)

    def partials(self, plan: Plan, events: pa.Table) -> Iterator[Partials]:
        """In steps whose groups fit in memory, going by how many groups the view's last events made."""
        columns = len(plan.keys) + len(plan.relations[0].states)
        while left := events.num_rows:
            steps = ceil(left * self._fill.get(plan.name, 1) * (columns + 1) / _MOST_CELLS) or 1
            taken = ceil(left / steps)
            found = partials(self.db, plan, events[:taken])
            self._fill[plan.name] = sum(groups.num_rows for groups, *_ in found.runs) / taken
            yield found
            events = events[taken:]


def load_kernel(objects: Objects, key: str) -> Kernel:
    """Spark reuses its Python workers, so only a worker's first task pays for this."""
    return _load_kernel(objects.store, key, threading.get_ident())


@lru_cache(maxsize=2)
def _load_kernel(store: Store, key: str, _thread: int) -> Kernel:
    objects = Objects(store)
    definitions = objects.part(Definitions, key)
    db = connect(definitions.zone, threads=1)
    for name, table in definitions.tables.items():
        db.from_arrow(objects.rows([table.rows])[0]).create(quote(name))
    return Kernel(db, definitions)


def chunks(
    batches: Iterable[pa.RecordBatch], most_rows: int = _CHUNK_ROWS, most_bytes: int = _CHUNK_BYTES
) -> Iterator[pa.Table]:
    """Tables large enough to spread each query's fixed cost, and small enough to bound a worker's memory."""
    gathered: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        gathered.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= most_rows or size >= most_bytes:
            yield pa.Table.from_batches(gathered)
            gathered, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(gathered)


def count_periods(*tables: pa.Table) -> Counter[int]:
    counts: Counter[int] = Counter()
    for table in tables:
        counts.update({row["values"]: row["counts"] for row in pc.value_counts(table[PERIOD]).to_pylist()})
    return counts


class Output:
    """The pieces that one task writes, by view."""

    def __init__(self, kernel: Kernel, writer: TileWriter, scope: Scope | None = None) -> None:
        self._kernel = kernel
        self._scope = scope
        self._writer = writer
        self._pieces: defaultdict[str, list[Piece]] = defaultdict(list)
        self._waiting: defaultdict[str, list[Parsed]] = defaultdict(list)
        self._duplicates: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._rows = self._bytes = 0

    def add(self, source: str, parsed: Parsed, duplicates: Counter[int] | None = None) -> None:
        self._waiting[source].append(parsed)
        self._duplicates[source].update(duplicates)
        self._rows += parsed.events.num_rows
        self._bytes += parsed.events.nbytes + parsed.rejects.nbytes
        if self._rows >= RUN_ROWS or self._bytes >= _RUN_BYTES:
            self._run_waiting()

    def _run_waiting(self) -> None:
        for source in list(self._waiting):
            self._run(source, Parsed.joined(self._waiting.pop(source)), self._duplicates.pop(source))
        self._rows = self._bytes = 0

    def _run(self, source: str, parsed: Parsed, repeated: Counter[int]) -> None:
        rejected = count_periods(parsed.rejects)
        read = count_periods(parsed.events) + rejected + repeated
        for plan in self._kernel.definitions.plans(source):
            if plan.name == rejects_name(source):
                why = commonest_reason(parsed.rejects, read.total())
                tallies = {
                    p: Tally(read=n, duplicate=repeated[p], rejected=rejected[p], error=why) for p, n in read.items()
                }
                self._add(plan, parsed.rejects, tallies)
            elif periods := [p for p in read if self._scope is None or p in self._scope.get(plan.name, ())]:
                events = parsed.events if len(periods) == len(read) else in_periods(parsed.events, periods)
                self._add(plan, events, dict.fromkeys(periods, Tally()))

    def _add(self, plan: Plan, rows: pa.Table, tallies: dict[int, Tally]) -> None:
        tiles = []
        for found in self._kernel.partials(plan, rows):
            for tables in found.runs:
                for n, (relation, table) in enumerate(zip(plan.relations, tables, strict=True)):
                    tiles += self._writer.write(table, n, relation)
            for period, count in count_periods(*found.failed).items():
                tallies[period] += Tally(failed=count, error=found.error)
            found.runs.clear()
        self._pieces[plan.name].append(Piece(periods=tallies, tiles=tuple(tiles)))

    def finish(self) -> dict[str, Piece]:
        self._run_waiting()
        self._writer.flush()
        return {view: Piece.joined(pieces) for view, pieces in self._pieces.items()}


def gather(outputs: Iterable[dict[str, Piece]]) -> dict[str, Piece]:
    """Several tasks' pieces as one for each view."""
    outputs = list(outputs)
    views = {view for output in outputs for view in output}
    return {view: Piece.joined(output[view] for output in outputs if view in output) for view in sorted(views)}
