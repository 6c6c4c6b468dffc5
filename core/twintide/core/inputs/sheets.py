"""A reference table's CSV file as columns of text, and the types that lose nothing of that text.

DuckDB's sniffer isn't asked: it skips rows that don't fit its guess, and reads a 20-digit id as a double.
"""

import csv
import logging
from collections.abc import Collection
from itertools import compress, islice
from pathlib import Path

from twintide.core.engine import Connection, listed, literal, quote
from twintide.core.errors import UsageError
from twintide.core.inputs.records import MOST_TITLE_LINES
from twintide.core.kernel.delimited import DELIMITERS, is_padded

log = logging.getLogger(__name__)


def load_sheet(db: Connection, path: Path, shown: str, expected: Collection[str]) -> None:
    """Fill the table `raw` from a UTF-8 file. A column with neither a name nor a value is left out."""
    delimiter, skipped, header = _find_header(path, shown, {name.lower() for name in expected})
    spares = [""] * (_widest_row(path, shown, delimiter) + 1 - len(header))
    names = {f"c{n}": _name(field) for n, field in enumerate([*header, *spares])}
    padding = literal(" " * is_padded(delimiter.join(header), delimiter))
    lowered = [name.lower() for name in names.values() if name]
    for twice in (name for name in lowered if lowered.count(name) > 1):
        raise UsageError(f"{shown}: the header names {twice} twice. Rename one.")
    db.execute(
        f"""CREATE OR REPLACE TABLE sheet AS FROM read_csv(
            {literal(str(path))}, auto_detect = false, header = false, delim = {literal(delimiter)}, quote = '"',
            escape = '"', null_padding = true, parallel = false, skip = {skipped},
            columns = {{{listed(f"{column}: VARCHAR" for column in names)}}})"""
    )
    spare = listed(f"nullif(trim({column}), '')" for column in list(names)[len(header) :])
    for (value,) in db.sql(f"SELECT coalesce({spare}) AS v FROM sheet WHERE v IS NOT NULL LIMIT 1").fetchall():
        way_out = f"Quote values that contain {delimiter!r}, or name the column."
        raise UsageError(f"{shown}: {value!r} is beyond the header's {len(header)} columns. {way_out}")
    counts = db.sql("SELECT count(COLUMNS(*)) FROM sheet").fetchall()[0]
    kept = (
        f"nullif(ltrim({column}, {padding}), '') AS {quote(name or f'column{n}')}"
        for n, ((column, name), count) in enumerate(zip(names.items(), counts, strict=True))
        if name or (count and n < len(header))
    )
    blank = f"trim(concat({listed(names)})) = ''"
    db.execute(f"CREATE TABLE raw AS SELECT {listed(kept)} FROM sheet WHERE NOT {blank}")


def _name(field: str) -> str:
    return field.strip().strip('"')


def _widest_row(path: Path, shown: str, delimiter: str) -> int:
    """Also checks the quotes: DuckDB drops all that follows one that never closes."""
    with path.open(encoding="utf-8") as file:
        rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            return max(map(len, rows))
        except csv.Error as error:
            raise UsageError(f"{shown}:{rows.line_num}: {error}. Check the quotes on and above this line.") from None


def _find_header(path: Path, shown: str, expected: set[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the number of rows up to and including the header, and the names.

    The header is the first row that has the expected names, and is no title: a row with one value above wider ones.
    """
    found = []
    for delimiter in DELIMITERS:
        with path.open(encoding="utf-8") as file:
            try:
                rows = list(csv.reader(islice(file, MOST_TITLE_LINES), delimiter=delimiter))
            except csv.Error as error:
                raise UsageError(f"{shown}: this can't be read as CSV: {error}. Check its quotes.") from None
        widths = [sum(bool(name.strip()) for name in row) for row in rows]
        usual = sorted(filter(None, widths))[sum(map(bool, widths)) // 2] if any(widths) else 0
        for n, (row, width) in enumerate(zip(rows, widths, strict=True)):
            named = len(expected & {_name(field).lower() for field in row})
            if named or 2 * width > usual > 0:
                found.append(((named, min(width, usual) > 1, -n, width), (delimiter, n + 1, row)))
    if not found:
        raise UsageError(f"{shown}: the file is empty. Its first line must name the columns.")
    return max(found, key=lambda each: each[0])[1]


def plain_type(db: Connection, rows: str, column: str, place: str) -> str:
    """A number or a date only if every value is plainly one, so that the code 007 and the country NO stay text."""
    number = r"-?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+|\d(\.\d+)?[eE][+-]\d\d?)"
    tests = {
        "BIGINT": "try_cast(v AS BIGINT)::VARCHAR IS NOT DISTINCT FROM v",
        "DOUBLE": f"regexp_full_match(v, {literal(number)})",
        "DATE": r"regexp_full_match(v, '\d{4}[-/]\d\d?[-/]\d\d?') AND try_cast(v AS DATE) IS NOT NULL",
    }
    values = f"(SELECT trim({quote(column)}::VARCHAR) AS v FROM {rows}) WHERE v IS NOT NULL"
    fitting = db.sql(f"SELECT {listed(f'bool_and({test})' for test in tests.values())} FROM {values}").fetchall()[0]
    for kind in compress(tests, fitting):
        return kind
    odd = f"arg_min(v, ({' OR '.join(f'({test})' for test in tests.values())}, v))"
    mostly_figures = "2 * count_if(regexp_full_match(v, '[-+]?[0-9][0-9.,/: +TZ-]*')) > count(*)"
    for (value,) in db.sql(f"SELECT {odd} FROM {values} HAVING {mostly_figures}").fetchall():
        log.warning("%s: %s is read as text because of %r. Give it a type under columns.", place, column, value)
    return "VARCHAR"
