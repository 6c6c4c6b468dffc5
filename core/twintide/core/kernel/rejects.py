"""Noticing a source that rejects nearly everything."""

import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.state.parts import Tally

TELLING_RECORDS = 20
"""Among fewer, a few stray records can be nearly all."""


def nearly_all(rejected: int, read: int) -> bool:
    return rejected >= 0.9 * read > 0


def commonest_reason(rejects: pa.Table, read: int) -> str:
    """Empty unless the rejects are nearly all that was read. Reasons that differ only in their values count as one."""
    if not nearly_all(len(rejects), read):
        return ""
    kinds = pc.replace_substring_regex(rejects["reason"], r'"(?:[^"\\]|\\.)*"|\d+', "")
    counts = pc.value_counts(kinds)
    commonest = counts.field("values")[pc.sort_indices(counts.field("counts"))[-1].as_py()]
    return str(rejects["reason"][pc.index(kinds, commonest).as_py()])


def alarm(source: str, tally: Tally) -> str | None:
    if not (tally.error and nearly_all(tally.rejected, tally.read)):
        return None
    return (
        f"The source {source} rejects nearly everything: {tally.rejected:,} of {tally.read:,} records. "
        f"The commonest reason: {tally.error}. They are kept, and a batch run reads them once the source is corrected."
    )
