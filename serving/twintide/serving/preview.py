"""Parsing records only to look at them."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from twintide.core.compiler.project import check_source
from twintide.core.engine import connect, run
from twintide.core.kernel.parser import RECORDS, Parser
from twintide.core.kernel.rejects import commonest_reason, nearly_all
from twintide.core.project.spec import Source
from twintide.serving.status import shown_rejects


@dataclass(frozen=True)
class Preview:
    rows: pa.Table
    rejects: pa.Table
    accepted: int
    rejected: int
    absent: list[str]
    """The columns that are NULL in every row, as a misspelt one is."""
    reason: str
    """The commonest, if nearly all records were rejected."""


def preview(name: str, source: Source, zone: str, tables: Iterable[pa.Table], limit: int | None) -> Preview:
    """Counts for all the records, and the first `limit` rows and rejects."""
    with connect(zone) as db:
        check_source(db, name, source)
        parser, columns = Parser(db, source), list(source.event_columns)
        tombstone = next(parser.parse(pa.Table.from_pylist([{"stamp": 0}], RECORDS), ("position",)))
        rows, rejects = [tombstone.events], [tombstone.rejects.slice(0, 0)]
        accepted = rejected = 0
        absent, reason = columns, ""
        for parsed in (parsed for records in tables for parsed in parser.parse(records, ("position",))):
            if limit is None or accepted < limit:
                rows.append(parsed.events.sort_by("__position"))
            if limit is None or rejected < limit:
                rejects.append(parsed.rejects)
            accepted, rejected = accepted + parsed.events.num_rows, rejected + parsed.rejects.num_rows
            reason = commonest_reason(parsed.rejects, len(parsed.rejects) + len(parsed.events)) or reason
            absent = [column for column in absent if parsed.events[column].null_count == parsed.events.num_rows]
        shown = run(db, shown_rejects("FROM rejects"), rejects=pa.concat_tables(rejects)).drop_columns("arrived")
    return Preview(
        pa.concat_tables(rows).select(columns)[:limit],
        shown[:limit],
        accepted,
        rejected,
        absent * bool(accepted),
        reason * nearly_all(rejected, accepted + rejected),
    )
