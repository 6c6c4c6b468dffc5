"""What a batch run's tasks do with the archive's records."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from twintide.batch.suites import label
from twintide.core.cluster import Aside, Batches
from twintide.core.engine import PERIOD, run
from twintide.core.kernel.duplicates import ARRIVAL, Buckets, all_differ, id_hashes, repeats
from twintide.core.kernel.parser import Parsed
from twintide.core.kernel.run import Kernel, Output, chunks, count_periods, load_kernel
from twintide.core.plan import rejects_name
from twintide.core.state.objects import Objects, dump_rows, load_rows
from twintide.core.state.parts import Piece
from twintide.core.state.scan import in_periods
from twintide.core.state.tiles import TileWriter

Seen = Counter[tuple[int, int]]
"""How many records were read, by their `commit` in the archive and by period."""
Result = tuple[dict[str, Piece], Seen]


@dataclass(frozen=True)
class Job:
    """What tasks need to know."""

    definitions: str
    source: str
    periods: dict[str, frozenset[int]] | None
    born: int
    checked: str | None
    """The columns that the source's checks need, as SQL."""


def _parse(job: Job, kernel: Kernel, batches: Batches, carry: tuple[str, ...]) -> Iterator[tuple[Parsed, Seen]]:
    for chunk in chunks(batches):
        for parsed in kernel.parse(job.source, chunk, carry):
            seen: Seen = Counter()
            for rows, commit in ((parsed.events, "__commit"), (parsed.rejects, "commit")):
                counts = rows.group_by([commit, PERIOD], use_threads=False).aggregate([([], "count_all")])
                seen.update({(row[commit], row[PERIOD]): row["count_all"] for row in counts.to_pylist()})
            if job.periods is not None and not {period for _, period in seen} <= (
                wanted := job.periods[rejects_name(job.source)]
            ):
                parsed = Parsed(in_periods(parsed.events, wanted), in_periods(parsed.rejects, wanted))
            yield parsed, seen


def as_read(job: Job, objects: Objects, batches: Batches) -> Result | Aside[Result]:
    kernel = load_kernel(objects, job.definitions)
    checked: list[pa.Table] = []
    result = _computed(job, objects, batches, lambda events: checked.extend(_checked(job, kernel, events)))
    return _with_events(result, checked)


def _computed(job: Job, objects: Objects, batches: Batches, watch: Callable[[pa.Table], None]) -> Result:
    kernel = load_kernel(objects, job.definitions)
    output = Output(kernel, TileWriter(objects, job.born), job.periods)
    total: Seen = Counter()
    for parsed, seen in _parse(job, kernel, batches, ("commit",)):
        output.add(job.source, parsed)
        watch(parsed.events)
        total += seen
    return output.finish(), total


def with_hashes(job: Job, buckets: int, objects: Objects, batches: Batches) -> Iterator[tuple[int, bytes]]:
    """Compute as if no event had been resent, and give `if_unique` what it needs to tell."""
    kernel = load_kernel(objects, job.definitions)
    ids, shares = kernel.definitions.sources[job.source].id, list[list[bytes]]()
    result = _computed(job, objects, batches, lambda events: shares.append(id_hashes(kernel.db, events, ids, buckets)))
    for bucket, hashes in enumerate(zip(*shares, strict=True)):
        yield bucket, pickle.dumps((b"".join(hashes), [] if bucket else [result]))


def if_unique(_: Objects, stored: Iterable[pa.Buffer]) -> list[Result] | None:
    hashes, results = zip(*map(pickle.loads, stored), strict=True)
    return [result for some in results for result in some] if all_differ(hashes) else None


def split_by_id(job: Job, buckets: Buckets, objects: Objects, batches: Batches) -> Iterator[tuple[int, bytes]]:
    kernel = load_kernel(objects, job.definitions)
    for parsed, seen in _parse(job, kernel, batches, ARRIVAL):
        for bucket, events in buckets.split(kernel.db, parsed.events, kernel.definitions.sources[job.source].id):
            yield bucket, _share(events, parsed.rejects[:0], Counter())
        yield seen.total() % buckets.count, _share(parsed.events[:0], parsed.rejects, seen)


def _share(events: pa.Table, rejects: pa.Table, seen: Seen) -> bytes:
    """Compressed here, because the JVM copies each byte many times."""
    return pickle.dumps((dump_rows(events), dump_rows(rejects), seen))


def deduplicated(job: Job, objects: Objects, stored: Iterable[pa.Buffer]) -> Result | Aside[Result]:
    kernel = load_kernel(objects, job.definitions)
    tables: list[tuple[pa.Table, pa.Table]] = []
    total: Seen = Counter()
    for some_events, some_rejects, seen in map(pickle.loads, stored):
        tables.append((load_rows(some_events), load_rows(some_rejects)))
        total += seen
    events, rejects = map(pa.concat_tables, zip(*tables, strict=True))
    repeated = repeats(kernel.db, events, kernel.definitions.sources[job.source].id)
    duplicates = count_periods(events.select([PERIOD]).filter(repeated))
    output = Output(kernel, TileWriter(objects, job.born), job.periods)
    accepted = events.filter(pc.invert(repeated)) if duplicates else events
    output.add(job.source, Parsed(accepted, rejects), duplicates)
    return _with_events((output.finish(), total), _checked(job, kernel, accepted))


def _checked(job: Job, kernel: Kernel, events: pa.Table) -> list[pa.Table]:
    return [run(kernel.db, f"SELECT {PERIOD}, {job.checked} FROM __accepted", __accepted=events)] if job.checked else []


def _with_events(result: Result, checked: list[pa.Table]) -> Result | Aside[Result]:
    if not checked:
        return result
    events = pa.concat_tables(checked)
    return Aside(result, {label(p): in_periods(events, [p]).drop_columns(PERIOD) for p in count_periods(events)})
