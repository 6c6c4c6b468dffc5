"""From raw records to typed events and rejects. Every record becomes exactly one or the other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from twintide.core.engine import INSTANT, NUMBER, PERIOD, WALL_CLOCK, Connection, listed, literal, quote, run
from twintide.core.kernel.casts import EARLIEST_MICROS, LATEST_MICROS, as_list, is_fine, quick, strict, timed, ungrouped
from twintide.core.kernel.decoders import CONVERTED, decoded, decoder_of
from twintide.core.kernel.formats import layout
from twintide.core.kernel.hints import expected
from twintide.core.kernel.metadata import metadata
from twintide.core.kernel.nesting import MOST_DEPTH, without_deep
from twintide.core.kernel.periods import locate
from twintide.core.kernel.texts import MOST_RECORD_BYTES, as_text
from twintide.core.project.spec import Source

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
        self._decoder = decoder_of(source.format)

    def check(self) -> None:
        """Raise what DuckDB has against the source's patterns or SQL."""
        run(self._db, self._sql(None, carefully=False), texts=self._texts(pa.Table.from_pylist([{}], RECORDS)))

    def parse(self, records: pa.Table, carry: tuple[str, ...] = ()) -> Iterator[Parsed]:
        """Events get the records' `carry` columns, with `__` before each name."""
        headers = pc.unique(records["header"]).to_pylist() if self._source.format.type in ("csv", "avro") else [None]
        for header in headers if records.num_rows else ():
            alike = records
            if len(headers) > 1:
                alike = records.filter(pc.is_in(records["header"], pa.array([header], pa.binary())))
            yield self._parse(alike, header and header.decode(self._source.format.encoding, "replace"), carry)

    def _parse(self, records: pa.Table, header: str | None, carry: tuple[str, ...]) -> Parsed:
        source = self._source
        texts = self._texts(records)
        rows = self._read_quickly(texts, header)
        if rows["__reason"].null_count < rows.num_rows:
            usual, doubtful = rows["__reason"].is_null(), rows["__reason"].is_valid()
            unmarked = texts.filter(doubtful)
            unmarked = unmarked.set_column(0, "text", pc.utf8_ltrim(unmarked["text"], "\ufeff"))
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

    def _texts(self, records: pa.Table) -> pa.Table:
        """Each record's text, and the text of each column of metadata."""
        form, texts = self._source.format, {}
        values, refusal = records["value"], pa.nulls(len(records), pa.string())
        if self._decoder and not (form.type == "avro" and records["header"][0].as_py() == CONVERTED):
            values, refusal = decoded(self._decoder, values).columns
        text = as_text(values, form.encoding)
        texts["text"] = without_deep(text) if form.is_json else text
        if self._decoder:
            texts["refusal"] = refusal
        for n, column in enumerate(self._source.columns.values()):
            if column.metadata:
                texts[f"m{n}"] = metadata(records, column.metadata)
        return pa.table(texts)

    def _explain(self, rejects: pa.Table) -> pa.Table:
        """Say why the records that had no text had none."""
        encoding = self._source.format.encoding
        reason = f"""CASE WHEN reason != '' THEN reason
            WHEN value IS NULL THEN 'the record has no value (a tombstone)'
            WHEN octet_length(value) > {MOST_RECORD_BYTES} THEN 'the record is over {MOST_RECORD_BYTES >> 20} MB'
            WHEN {bool(self._decoder)} THEN 'the decoded record is too long, or nested too deeply'
            WHEN legible THEN 'the record is nested over {MOST_DEPTH} deep'
            ELSE {literal(f"the record is not valid {encoding}; set an encoding")} END"""
        legible = as_text(rejects["value"], encoding).is_valid()
        shown = rejects.select(["reason", "value"]).append_column("legible", legible)
        reasons = run(self._db, f"SELECT {reason} FROM rejects", rejects=shown)[0]
        return rejects.set_column(rejects.schema.get_field_index("reason"), "reason", reasons)

    def _columns(self, header: str | None, *, carefully: bool, trusting: bool) -> str:
        """A query for the declared columns, and `__fault`."""
        source, time = self._source, self._source.time
        found = layout(source, header, trusting=trusting)
        fields, numbers = found.sql, {name: n for n, name in enumerate(source.fields)}
        textless = "coalesce(refusal, '')" if self._decoder else "''"
        casts, values, faults = ["*"], {}, [f"WHEN text IS NULL THEN {textless}", "WHEN fault IS NOT NULL THEN fault"]
        for n, (name, column) in enumerate(source.columns.items()):
            if column.sql:
                continue
            kind, form = column.type, (time.format if name == time.column else None) or column.format
            raw, exact = (f"f{numbers[name]}", found.exact.get(numbers[name])) if name in numbers else (f"m{n}", None)
            if exact and is_fine(kind):
                # A double keeps 15 digits, so only a record with a longer number pays for the exact form.
                finer = f"CASE WHEN regexp_matches(text, '[0-9.]{{16}}') THEN {exact} ELSE {raw} END"
                fields = f"SELECT * REPLACE ({finer} AS {raw}) FROM ({fields})"
            text = ungrouped(raw, source.format) if name in numbers and NUMBER.fullmatch(kind) else raw
            if form:
                value = f"({timed(raw, form)})::{kind}"
            elif kind.endswith("[]"):
                value = as_list(raw, kind.removesuffix("[]"))
            else:
                casts.append(f"try_cast({text} AS {kind}) AS c{n}")
                value = strict(text, kind, exact) if carefully else quick(text, kind, f"c{n}")
            values[name] = n, value
            if kind != "VARCHAR":
                fault = f"{literal(name + ': ')} || to_json(left({raw}, 80)) || {expected(raw, kind, form)}"
                faults.append(f"WHEN v{n} IS NULL AND {raw} IS NOT NULL THEN {fault if carefully else literal('')}")
        fields = f"SELECT {listed(casts)} FROM ({fields})"
        # Users' names come last, so that none can hide one of these.
        typed = f"SELECT *, {listed(f'{sql} AS v{n}' for n, sql in values.values())} FROM ({fields})"
        renamed = listed(f"v{n} AS {quote(name)}" for name, (n, _) in values.items())
        named = f"SELECT {renamed}, CASE {' '.join(faults)} END AS __fault FROM ({typed})"
        for name, column in source.columns.items():
            if column.sql:
                # The struct tells a failure from a NULL.
                tried = f"SELECT *, try({{'v': ({column.sql}\n)::{column.type}}}) AS __tried FROM ({named})"
                failed = literal(f"{name} can't be computed from this record")
                fault = f"coalesce(__fault, CASE WHEN __tried IS NULL THEN {failed} END) AS __fault"
                named = f"SELECT * EXCLUDE (__tried) REPLACE ({fault}), __tried.v AS {quote(name)} FROM ({tried})"
        return named

    def _sql(self, header: str | None, *, carefully: bool, trusting: bool = False) -> str:
        """The quick form knows only the usual spellings; what it refuses gets a second, careful reading."""
        source, time = self._source, self._source.time
        named = self._columns(header, carefully=carefully, trusting=trusting)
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
