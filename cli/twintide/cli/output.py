"""Printing results on standard output."""

import json
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twintide.core.errors import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from twintide.serving import Answer

_WIDEST = 60


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.", case_sensitive=False)]


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def show(format: Format, document: object, *tables: Sequence[Mapping[str, Any]]) -> None:
    """Print a report: the document as JSON, or else the tables; CSV takes the first."""
    if format is Format.json:
        write(json.dumps(document, ensure_ascii=False).encode() + b"\n")
        return
    import pyarrow as pa

    from twintide.core.engine import ANY_ZONE

    for n, rows in enumerate(filter(None, tables[:1] if format is Format.csv else tables)):
        write(b"\n" * bool(n))
        show_rows(format, pa.Table.from_pylist(list(rows)), ANY_ZONE)


def show_answer(format: Format, answer: Answer, *, raw: bool = False, footer: bool = True) -> None:
    if format is Format.json:
        write(answer.json())
        return
    show_rows(format, answer.rows, answer.zone, raw=raw)
    if footer and format is Format.table:
        state = "settled" if answer.settled else "not settled"
        typer.echo(f"{counted(answer.rows.num_rows, 'row')} at commit {answer.position.commit}, {state}", err=True)
    for gap in answer.gaps:
        span = "".join(f" {word} {at.isoformat()}" for word, at in (("from", gap.start), ("to", gap.end)) if at)
        typer.echo(f"Gap in {gap.view}{span} ({gap.reason}): {gap.detail}", err=True)


def show_rows(format: Format, rows: pa.Table, zone: str, *, raw: bool = False) -> None:
    from twintide.serving.render import csv_rows

    write(csv_rows(rows, zone, raw=raw) if format is Format.csv else _table(rows, zone))


def _table(rows: pa.Table, zone: str) -> bytes:
    """Aligned columns. Control characters are shown as marks, so that data can't drive the terminal."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from twintide.serving.render import is_number, joined, text_rows

    columns = []
    for field, texts in zip(rows.schema, text_rows(rows, zone).columns, strict=True):
        cells = pa.chunked_array([[field.name], *texts.fill_null("NULL").chunks], pa.string()).combine_chunks()
        cells = pc.replace_substring_regex(cells, r"\p{Cc}", "\N{REPLACEMENT CHARACTER}")
        wide = pc.count_substring_regex(cells, r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\x{FF01}-\x{FF60}]")
        lengths = pc.add(pc.utf8_length(cells), wide)
        width = min(pc.max(lengths).as_py(), _WIDEST)
        padding = pc.binary_repeat(" ", pc.max_element_wise(pc.subtract(width, lengths), 0))
        cells = pc.binary_join_element_wise(*((padding, cells) if is_number(field.type) else (cells, padding)), "")
        columns.append(pa.chunked_array([cells[:1], ["-" * width], cells[1:]]))
    return joined(pc.utf8_rtrim(pc.binary_join_element_wise(*columns, "  "), " "), b"\n") + b"\n"
