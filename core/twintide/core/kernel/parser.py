"""From raw records to typed events and rejects. Every record becomes exactly one or the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import INSTANT, PERIOD, WALL_CLOCK, Connection, listed, literal, quote, run
from twintide.core.kernel.casts import EARLIEST_MICROS, LATEST_MICROS, is_fine, quick, strict, timed
from twintide.core.kernel.formats import layout
from twintide.core.kernel.periods import locate
from twintide.core.project.spec import Source

MOST_RECORD_BYTES = 16 << 20
RECORDS = pa.schema(
    {
        "value": pa.binary(),
        "header": pa.binary(),
        "origin": pa.string(),
        "part": pa.int32(),
        "position": pa.int64(),
        "stamp": pa.timestamp("us", "UTC"),
    }
)
"""A record's bytes, its CSV header, its topic or file, its partition or -1, its offset or line, and its arrival."""
_WARY_TABLES = 20
_SEPARATOR = b"\n\x1e\n"


@dataclass(frozen=True)
class Parsed:
    events: pa.Table
    """The source's columns, the period, the wall-clock time, and the records' columns that were asked for."""
    rejects: pa.Table
    """The records, with a reason and a period: that of their time if they have one, else that of their arrival."""

    @staticmethod
    def joined(some: Sequence[Parsed]) -> Parsed:
        return Parsed(*map(pa.concat_tables, zip(*((each.events, each.rejects) for each in some), strict=True)))


class Parser:
    def __init__(self, db: Connection, source: Source) -> None:
        self._db, self._source = db, source
        self._wary = 0

    def check(self) -> None:
        """Raise what DuckDB has against the time's pattern or SQL."""
        run(self._db, self._sql(None, carefully=False), texts=pa.table({"text": pa.nulls(1, pa.string())}))

    def parse(self, records: pa.Table, carry: tuple[str, ...] = ()) -> Iterator[Parsed]:
        """Events get the records' `carry` columns, with `__` before each name."""
        headers = pc.unique(records["header"]).to_pylist() if self._source.format.type == "csv" else [None]
        for header in headers if records.num_rows else ():
            alike = records
            if len(headers) > 1:
                alike = records.filter(pc.is_in(records["header"], pa.array([header], pa.binary())))
            yield self._parse(alike, header and header.decode(self._source.format.encoding, "replace"), carry)

    def _parse(self, records: pa.Table, header: str | None, carry: tuple[str, ...]) -> Parsed:
        source = self._source
        texts = pa.table({"text": self._text(records["value"])})
        rows = self._read_quickly(texts, header)
        if rows["__reason"].null_count < rows.num_rows:
            usual, doubtful = rows["__reason"].is_null(), rows["__reason"].is_valid()
            unmarked = pa.table({"text": pc.utf8_ltrim(texts["text"].filter(doubtful), "\ufeff")})
            again = run(self._db, self._sql(header, carefully=True), texts=unmarked)
            rows = pa.concat_tables([rows.filter(usual), again])
            records = pa.concat_tables([records.filter(usual), records.filter(doubtful)])
        reasons, times = rows["__reason"], rows[source.time.column]
        if times.null_count:
            arrival = pc.min_element_wise(pc.max_element_wise(records["stamp"].cast(pa.int64()), 0), LATEST_MICROS)
            times = pc.coalesce(times.cast(pa.int64()), arrival)
        period, wall = locate(self._db, source.period, times)
        events = rows.drop_columns("__reason").append_column(PERIOD, period).append_column(WALL_CLOCK, wall)
        for name in carry:
            events = events.append_column(f"__{name}", records[name])
        marked = records.append_column("reason", reasons).append_column(PERIOD, period)
        if reasons.null_count == len(reasons):
            return Parsed(events, marked.schema.empty_table())
        return Parsed(events.filter(reasons.is_null()), self._explain(marked.filter(reasons.is_valid())))

    def _read_quickly(self, texts: pa.Table, header: str | None) -> pa.Table:
        """A broken record wastes a trusting attempt, so after one the next few tables are checked first."""
        self._wary = max(self._wary - 1, 0)
        if not self._wary:
            try:
                return run(self._db, self._sql(header, carefully=False, trusting=True), texts=texts)
            except duckdb.InvalidInputException:
                self._wary = _WARY_TABLES
        return run(self._db, self._sql(header, carefully=False), texts=texts)

    def _text(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """The values as text: NULL for one that is too long, or not in the source's encoding."""
        if (pc.max(lengths := pc.binary_length(values)).as_py() or 0) > MOST_RECORD_BYTES:
            values = pc.if_else(pc.greater(lengths, MOST_RECORD_BYTES), None, values)
        if (encoding := self._source.format.encoding) != "utf-8":
            values = _recoded(values, encoding)
        try:
            return values.cast(pa.string())
        except pa.ArrowInvalid:
            return run(self._db, "SELECT try(decode(value)) FROM raw", raw=pa.table({"value": values}))[0]

    def _explain(self, rejects: pa.Table) -> pa.Table:
        """Say why the records that had no text had none."""
        reason = f"""CASE WHEN reason != '' THEN reason
            WHEN value IS NULL THEN 'the record has no value (a tombstone)'
            WHEN octet_length(value) > {MOST_RECORD_BYTES} THEN 'the record is over {MOST_RECORD_BYTES >> 20} MB'
            ELSE {literal(f"the record is not valid {self._source.format.encoding}; set an encoding")} END"""
        reasons = run(self._db, f"SELECT {reason} FROM rejects", rejects=rejects.select(["reason", "value"]))[0]
        return rejects.set_column(rejects.schema.get_field_index("reason"), "reason", reasons)

    def _sql(self, header: str | None, *, carefully: bool, trusting: bool = False) -> str:
        """The quick form knows only the usual spellings; what it refuses gets a second, careful reading."""
        source, time = self._source, self._source.time
        found = layout(source, header, trusting=trusting)
        fields = found.sql
        casts, values, faults = ["*"], {}, ["WHEN text IS NULL THEN ''", "WHEN fault IS NOT NULL THEN fault"]
        for n, (name, kind) in enumerate(source.columns.items()):
            form = time.format if name == time.column else None
            exact = found.exact.get(n)
            if exact and is_fine(kind):
                # A double keeps 15 digits, so only a record with a longer number pays for the exact form.
                text = f"CASE WHEN regexp_matches(text, '[0-9.]{{16}}') THEN {exact} ELSE f{n} END"
                fields = f"SELECT * REPLACE ({text} AS f{n}) FROM ({fields})"
            cast = strict(f"f{n}", kind, exact) if carefully else quick(f"f{n}", kind, f"c{n}")
            casts.append(f"try_cast(f{n} AS {kind}) AS c{n}")
            values[name] = timed(f"f{n}", form) if form else cast
            if kind != "VARCHAR":
                fault = f"{literal(name + ': ')} || to_json(left(f{n}, 80)) || {literal(_expected(kind, form))}"
                faults.append(f"WHEN v{n} IS NULL AND f{n} IS NOT NULL THEN {fault if carefully else literal('')}")
        fields = f"SELECT {listed(casts)} FROM ({fields})"
        # Users' names come last, so that none can hide one of these.
        typed = f"SELECT *, {listed(f'{sql} AS v{n}' for n, sql in enumerate(values.values()))} FROM ({fields})"
        renamed = listed(f"v{n} AS {quote(name)}" for n, name in enumerate(values))
        named = f"SELECT {renamed}, CASE {' '.join(faults)} END AS __fault FROM ({typed})"

        instant, missing = quote(time.column), f"{time.column} is missing"
        if time.sql:
            instant, missing = f"try(({time.sql}\n)::{INSTANT})", f"{time.column} can't be computed from this record"
        sane = f"isfinite(__time) AND epoch_us(__time) BETWEEN {EARLIEST_MICROS} AND {LATEST_MICROS - 1}"
        checks = [
            "WHEN __fault IS NOT NULL THEN __fault",
            f"WHEN __time IS NULL THEN {literal(missing)}",
            f"WHEN NOT __sane THEN {literal(f'{time.column} is outside the years 1900 to 2999; check its unit')}",
            *(
                f"WHEN {quote(name)} IS NULL THEN {literal(f'the id {name} is missing')}"
                for name in source.id
                if name != time.column
            ),
        ]
        columns = (
            f"CASE WHEN __sane THEN __time END AS {quote(name)}" if name == time.column else quote(name)
            for name in source.event_columns
        )
        return f"""SELECT {listed(columns)}, CASE {" ".join(checks)} END AS __reason
            FROM (SELECT *, {sane} AS __sane FROM (SELECT *, {instant} AS __time FROM ({named})))"""


def _expected(kind: str, form: str | None) -> str:
    if form:
        return f" is not a time in the format {form}"
    if kind == INSTANT:
        return " is not an ISO 8601 time; for another spelling, give the time a format"
    return f" is not a valid {kind.lower()}"


def _recoded(values: pa.ChunkedArray, encoding: str) -> pa.ChunkedArray:
    """The values in UTF-8, converted in one call. Bytes that the encoding refuses become invalid UTF-8."""
    usable = pc.invert(pc.match_substring(values, _SEPARATOR[1:2]))
    filled = pc.if_else(usable.fill_null(False), values, b"").combine_chunks()
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(filled)], filled), _SEPARATOR)[0].as_py()
    converted = joined.decode(encoding, "surrogateescape").encode("utf-8", "surrogatepass")
    parts = pc.split_pattern(pa.array([converted], pa.binary()), _SEPARATOR).flatten()
    return pc.if_else(usable, pa.chunked_array([parts]), None)
