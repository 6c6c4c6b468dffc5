"""Cutting a file into records."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from twintide.core.errors import TwintideError
from twintide.core.kernel.formats import csv_field, read_header
from twintide.core.kernel.parser import MOST_RECORD_BYTES, RECORDS
from twintide.core.project.spec import Source
from twintide.core.state.parts import Progress

READ_BYTES = 8 << 20
MOST_TITLE_LINES = 50
MOST_FIELD_LINES = 1000
_BOM = b"\xef\xbb\xbf"
_NOT_TEXT = {
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY"): "is compressed. Unpack it",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a zip archive or a workbook. Unpack it, or save it as CSV",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8",
}


class Unreadable(TwintideError):
    """A file can't be read on from where it was left."""


@dataclass(frozen=True)
class _Lines:
    data: bytes
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    """Before the line end."""

    @classmethod
    def cut(cls, data: bytes, line_end: bytes, *, last: bool) -> _Lines:
        raw = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(raw == line_end[0])
        if last and not data.endswith(line_end):
            ends = np.append(ends, len(data))
        starts = np.append(0, ends + 1)
        # CR LF that passes through a text-mode file on Windows gets a second CR.
        for _ in range(2):
            ends = ends - ((ends > starts[:-1]) & (raw[ends - 1] == ord("\r")))
        return cls(data, starts, ends)

    def __len__(self) -> int:
        return len(self.ends)

    def line(self, n: int) -> bytes:
        return self.data[self.starts[n] : self.ends[n]]

    def values(self, first: NDArray[np.int64], last: NDArray[np.int64]) -> pa.Array:
        """Records that run from each first line to each last one."""
        edges = np.append(np.column_stack([self.starts[first], self.ends[last]]).ravel(), len(self.data))
        buffers = [None, pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers).take(np.arange(len(first)) * 2)


def read_records(
    file: BinaryIO, name: str, source: Source, progress: Progress, *, complete: bool
) -> Iterator[tuple[pa.Table, Progress]]:
    """The records after `progress`, each table with the progress that follows it.

    Unless the file is `complete`, what may still be half written is left for later.
    """
    size, wanted = file.seek(0, 2), READ_BYTES
    while progress.offset < size:
        file.seek(progress.offset)
        data = file.read(min(wanted, size - progress.offset))
        at_end = len(data) < wanted or progress.offset + len(data) >= size
        found = _records(data, name, source, progress, last=at_end and complete) if data else None
        if not found and len(data) > 2 * MOST_RECORD_BYTES:
            # A record that can only be rejected is cut here, so that memory stays bounded.
            found = _records(data, name, source, progress, last=True)
        if found:
            yield found
            progress, wanted = found[1], READ_BYTES
        elif at_end:
            return
        else:
            wanted *= 2


def _records(data: bytes, name: str, source: Source, at: Progress, *, last: bool) -> tuple[pa.Table, Progress] | None:
    if not at.offset:
        for marks, fault in _NOT_TEXT.items():
            if data.startswith(marks):
                raise Unreadable(f"{name} {fault}.")
        # The first line decides: a file whose lines end in CR can still have an LF inside a quoted field.
        at = at.but(line_end="\r" if re.match(rb"[^\r\n]*+\r++[^\n]", data) else "\n")
    lines = _Lines.cut(data, at.line_end.encode(), last=last)
    if not at.offset and data.startswith(_BOM):
        lines.starts[0] = len(_BOM)
    first = final = np.arange(len(lines))
    taken, blank, fillers = len(lines), r"^\s*$", string.whitespace
    if source.format.type == "csv":
        if source.format.header and at.header is None:
            if (found := _find_header(lines, source, last=last)) is None:
                return None
            at, first = at.but(header=found[0] and found[0].decode("latin-1")), np.setdiff1d(first, found[1])
        header = (at.header or "").encode("latin-1").decode(source.format.encoding, "replace")
        delimiter = read_header(source, header)[0]
        first, final, taken = _join_quoted(lines, first, delimiter, last=last)
        blank = rf'^(\s|""|{re.escape(delimiter)})*$'
        fillers += f'"{delimiter}'
    if not taken:
        return None
    values = lines.values(first, final)
    count = len(values)
    constants = [at.header and at.header.encode("latin-1"), name, -1, None, datetime.now(UTC)]
    header_column, origin, part, _, stamp = (
        pa.repeat(pa.scalar(value, field.type), count)
        for value, field in zip(constants, list(RECORDS)[1:], strict=True)
    )
    records = pa.table([values, header_column, origin, part, first + at.line + 1, stamp], schema=RECORDS)
    consumed = min(int(lines.starts[taken]), len(data))
    moved = at.but(offset=at.offset + consumed, line=at.line + taken - int(lines.starts[taken] > len(data)))
    # Most records show by their first byte that they aren't blank.
    opening = np.frombuffer(data, np.uint8).take(lines.starts[first], mode="clip")
    if np.isin(opening, list(fillers.encode())).any() or (lines.starts[first] >= lines.ends[final]).any():
        records = records.filter(pc.invert(pc.match_substring_regex(values, blank)))
    return records, moved


def _find_header(lines: _Lines, source: Source, *, last: bool) -> tuple[bytes | None, list[int]] | None:
    """The row that names most columns, and the lines that aren't records; None to wait for more."""
    declared = {name.lower() for name in source.columns}
    top = [lines.line(n)[: 1 << 20] for n in range(min(len(lines), MOST_TITLE_LINES))]
    # A name can have a line break in it, so a line with an open quote is also tried with those up to the next one.
    odd = [n for n, line in enumerate(top) if line.count(b'"') % 2]
    spans = sorted([*pairwise(odd), *((n, n) for n in range(len(top)))], key=lambda span: (span[0], -span[1]))
    rows = [b"\n".join(top[first : final + 1]) for first, final in spans]
    headers = [read_header(source, row.decode(source.format.encoding, "replace")) for row in rows]
    scores = [len(declared & set(names)) for _, names in headers]
    best = max(scores, default=0)
    if best < len(declared) and len(top) < MOST_TITLE_LINES and not last:
        return None
    if not best:
        # Every line is kept and rejected, so that a corrected source can read them all again.
        return next((line[: 1 << 12] for line in top if line.strip()), None), []
    chosen = scores.index(best)
    (first, final), (delimiter, names) = spans[chosen], headers[chosen]
    above = (line.decode(source.format.encoding, "replace").split(delimiter) for line in top[:first])
    filled = [sum(bool(field.strip('" ')) for field in fields) for fields in above]
    titles = (n for n, fields in enumerate(filled) if fields <= max(1, len(names) // 2))
    return rows[chosen], [*titles, *range(first, final + 1)]


def _join_quoted(
    lines: _Lines, numbers: NDArray[np.int64], delimiter: str, *, last: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """Each record's first and last line, and how many lines are taken. A quote that never closes spoils one line."""
    if b'"' not in lines.data:
        return numbers, numbers, len(lines)
    field, opened = csv_field(delimiter)
    mark = re.escape(delimiter)
    opens = f"^(?:{field}{mark})*{opened}$"
    still_open, whole = re.compile(opens.encode(), re.S), re.compile(f"{field}(?:{mark}{field})*".encode(), re.S)
    finals, keep = np.arange(len(lines)), np.isin(np.arange(len(lines)), numbers)
    taken = len(lines)
    for start in numbers[pc.match_substring_regex(lines.values(numbers, numbers), opens).to_numpy(False)]:
        if not keep[start]:
            continue
        end = start + 1
        while end < min(len(lines), start + MOST_FIELD_LINES) and still_open.match(b'"' + lines.line(end)):
            end += 1
        if end == len(lines) and not last:
            keep[start:], taken = False, int(start)
        elif end < len(lines) and whole.fullmatch(b'"' + lines.line(end)):
            finals[start], keep[start + 1 : end + 1] = end, False
    return np.flatnonzero(keep), finals[keep], taken
