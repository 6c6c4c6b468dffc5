"""Cutting a file into records."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from twintide.core.inputs.containers import json_rows
from twintide.core.inputs.files import Unreadable
from twintide.core.kernel.decoders import CONVERTED
from twintide.core.kernel.delimited import csv_field, read_header
from twintide.core.kernel.logs import widened
from twintide.core.kernel.nesting import depths
from twintide.core.kernel.parser import RECORDS
from twintide.core.kernel.texts import MOST_RECORD_BYTES, as_text
from twintide.core.project.formats import Format
from twintide.core.project.spec import Source
from twintide.core.state.parts import Progress

READ_BYTES = 8 << 20
MOST_TITLE_LINES = 50
MOST_FIELD_LINES = 1000
_BOM = b"\xef\xbb\xbf"
_NOT_TEXT = {
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY": "is compressed twice. Unpack it",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a workbook or a zip archive. Save it as CSV, or end its name in .zip",
    rb"(?s).{257}ustar(?:\x00|  \x00)": "is a tar archive. Unpack it",
    rb"Obj\x01": "is an Avro file. Give the source the format avro",
    rb"PAR1\x15": "is a Parquet file. Give the source the format parquet",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text. Save it as UTF-8",
}
_ARRAY = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[\s*(?:\{|\]\s*$|$)")
_ONE_BYTE = b"\x1f"
"""Stands for any delimiter while quotes are matched."""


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
        return _spans(self.data, self.starts[first], self.ends[last])


def _spans(data: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> pa.Array:
    edges = np.append(np.column_stack([starts, ends]).ravel(), len(data))
    buffers = [None, pa.py_buffer(edges.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers).take(np.arange(len(starts)) * 2)


def _table(values: pa.Array, header: bytes | None, name: str, positions: NDArray[Any]) -> pa.Table:
    headers, origin, part, _, stamp = (
        pa.repeat(pa.scalar(value, field.type), len(values))
        for value, field in zip([header, name, -1, None, datetime.now(UTC)], list(RECORDS)[1:], strict=True)
    )
    return pa.table([values, headers, origin, part, positions, stamp], schema=RECORDS)


def read_records(
    file: BinaryIO, name: str, source: Source, progress: Progress, *, complete: bool
) -> Iterator[tuple[pa.Table, Progress]]:
    """The records after `progress`, each table with the progress that follows it.

    Unless the file is `complete`, what may still be half written is left for later.
    """
    size, wanted = file.seek(0, 2), READ_BYTES
    if (kind := source.format.type) in ("parquet", "avro"):
        # An Avro file is whole after each of its blocks.
        for rows in json_rows(file, name, kind, progress.line) if size and (complete or kind == "parquet") else ():
            numbers = np.arange(len(rows)) + progress.line + 1
            progress = progress.but(offset=size, line=progress.line + len(rows))
            yield _table(rows, CONVERTED if kind == "avro" else None, name, numbers), progress
        return
    while progress.offset < size:
        file.seek(progress.offset)
        data = file.read(min(wanted, size - progress.offset))
        at_end = len(data) < wanted or progress.offset + len(data) >= size
        found = _records(data, name, source, progress, last=at_end and complete) if data else None
        if not found and len(data) > 2 * MOST_RECORD_BYTES:
            # A record that can only be rejected is cut here, so that memory stays bounded.
            found = _records(data, name, source, progress, last=True)
            if found and found[1].in_array:
                raise Unreadable(
                    f"{name}: element {progress.line + 1:,} is too long, or never closes. Correct the file."
                )
        if found:
            yield found
            progress, wanted = found[1], READ_BYTES
        elif at_end:
            return
        else:
            wanted *= 2


def _records(data: bytes, name: str, source: Source, at: Progress, *, last: bool) -> tuple[pa.Table, Progress] | None:
    if source.format.length_prefix or source.format.record_size:
        return _frames(data, name, source.format, at, last=last)
    if not at.offset:
        for marks, fault in _NOT_TEXT.items():
            if re.match(marks, data):
                raise Unreadable(f"{name} {fault}.")
        at = at.but(in_array=source.format.type == "json" and bool(_ARRAY.match(data)))
        # The first line decides: a file whose lines end in CR can still have an LF inside a quoted field.
        at = at.but(line_end="\r" if re.match(rb"[^\r\n]*+\r++[^\n]", data) else "\n")
    if at.in_array:
        return _elements(data, name, at, last=last)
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
        first, final, taken = _join_quoted(lines, first, delimiter.encode(source.format.encoding, "replace"), last=last)
        blank = rf'^(\s|""|{re.escape(delimiter)})*$'
        fillers += f'"{delimiter}'
    elif source.format.start:
        first, final, taken = _join_continued(lines, source, last=last)
    if not taken:
        return None
    values = lines.values(first, final)
    records = _table(values, at.header.encode("latin-1") if at.header else None, name, first + at.line + 1)
    consumed = min(int(lines.starts[taken]), len(data))
    moved = at.but(offset=at.offset + consumed, line=at.line + taken - int(lines.starts[taken] > len(data)))
    # Most records show by their first byte that they aren't blank.
    opening = np.frombuffer(data, np.uint8).take(lines.starts[first], mode="clip")
    if np.isin(opening, list(fillers.encode())).any() or (lines.starts[first] >= lines.ends[final]).any():
        records = records.filter(pc.invert(pc.match_substring_regex(values, blank)))
    return records, moved


def _frames(data: bytes, name: str, form: Format, at: Progress, *, last: bool) -> tuple[pa.Table, Progress] | None:
    """Binary records, numbered from 1. Nothing after a wrong length can be found again, so that stops the file."""
    prefix, edges = form.length_prefix or 0, [0]
    if form.record_size:
        edges = list(range(0, len(data) + 1, form.record_size))
    while prefix and (start := edges[-1] + prefix) <= len(data):
        length = int.from_bytes(data[edges[-1] : start])
        if length > MOST_RECORD_BYTES or start + length > len(data):
            break
        edges.append(start + length)
    if len(edges) == 1:
        if last:
            raise Unreadable(
                f"{name} has no whole record at byte {at.offset:,}. Check the file, and the format's sizes."
            )
        return None
    values = _spans(data, np.array(edges[:-1]) + prefix, np.array(edges[1:]))
    numbers = np.arange(len(values)) + at.line + 1
    return _table(values, None, name, numbers), at.but(offset=at.offset + edges[-1], line=at.line + len(values))


def _elements(data: bytes, name: str, at: Progress, *, last: bool) -> tuple[pa.Table, Progress] | None:
    """The elements of JSON arrays, numbered from 1. What stands outside an array is cut into lines."""
    lead = len(_BOM) if not at.offset and data.startswith(_BOM) else 0
    places, marks, depth = depths(data, b",\n")
    # Reading goes on from a comma or a closing bracket, and so from inside the array.
    depth += bool(at.offset)
    inner = ((marks == ord(",")) & (depth == 1)) | ((marks == ord("]")) & (depth == 0))
    cuts = places[inner | ((marks == ord("[")) & (depth == 1)) | ((marks == ord("\n")) & (depth <= 0))]
    resumed = int(places[inner].max(initial=0))
    if last and data[resumed:].strip() != b"]":
        resumed = len(data)
    if not resumed:
        return None
    ends = np.append(cuts[cuts < resumed], resumed)
    values = _spans(data, np.append(lead, ends[:-1] + 1), ends)
    # As ASCII, which leaves the other bytes as they are.
    values = pc.ascii_trim_whitespace(values.view(pa.string())).view(pa.binary())
    values = values.filter(pc.greater(pc.binary_length(values), 0))
    numbers = np.arange(len(values)) + at.line + 1
    return _table(values, None, name, numbers), at.but(offset=at.offset + resumed, line=at.line + len(values))


def _join_continued(lines: _Lines, source: Source, *, last: bool) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """Like `_join_quoted`, for records that start at each line which matches. The last may still get more lines."""
    numbers = np.arange(len(lines))
    texts = as_text(pa.chunked_array([lines.values(numbers, numbers)]), source.format.encoding)
    starts = pc.match_substring_regex(texts, f"^(?:{widened(source.format.start or '')})").fill_null(False)
    first = np.union1d(numbers[:1], np.flatnonzero(starts.to_numpy()))
    if last or not len(first):
        return first, np.append(first[1:], len(lines))[: len(first)] - 1, len(lines)
    return first[:-1], first[1:] - 1, int(first[-1])


def _find_header(lines: _Lines, source: Source, *, last: bool) -> tuple[bytes | None, list[int]] | None:
    """The row that names most columns, and the lines that aren't records; None to wait for more."""
    declared = {field.lower() for field in source.fields.values()}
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
    lines: _Lines, numbers: NDArray[np.int64], delimiter: bytes, *, last: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """Each record's first and last line, and how many lines are taken. A quote that never closes spoils one line."""
    if b'"' not in lines.data:
        return numbers, numbers, len(lines)
    short = delimiter if len(delimiter) == 1 and delimiter.isascii() else _ONE_BYTE
    field, opened = csv_field(short.decode())
    mark = re.escape(short.decode())
    values = lines.values(numbers, numbers)
    values = values if short == delimiter else pc.replace_substring(values, delimiter, short)
    opens = f"^(?:{field}{mark})*{opened}$"
    still_open, whole = re.compile(opens.encode(), re.S), re.compile(f"{field}(?:{mark}{field})*".encode(), re.S)
    finals, keep = np.arange(len(lines)), np.isin(np.arange(len(lines)), numbers)
    taken = len(lines)

    def inside(number: int) -> bytes:
        return b'"' + lines.line(number).replace(delimiter, short)

    for start in numbers[pc.match_substring_regex(values, opens).to_numpy(False)]:
        if not keep[start]:
            continue
        end = start + 1
        while end < min(len(lines), start + MOST_FIELD_LINES) and still_open.match(inside(end)):
            end += 1
        if end == len(lines) and not last:
            keep[start:], taken = False, int(start)
        elif end < len(lines) and whole.fullmatch(inside(end)):
            finals[start], keep[start + 1 : end + 1] = end, False
    return np.flatnonzero(keep), finals[keep], taken
