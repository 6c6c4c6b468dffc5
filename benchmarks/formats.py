"""The same web requests in every format. Logs are read beside Spark's `regexp_extract`."""

import bz2
import gzip
import json
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import fastavro
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks import events
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.own import Twintide
from benchmarks.peers.spark import Tuned
from benchmarks.throughput import consumed, rates
from benchmarks.topics import new_topic
from benchmarks.workload import ZONE, Workload
from twintide.core.project.formats import PATTERN_PART

_ACCESS_LOG = r"^(?P<client>\S+) \S+ \S+ \[(?P<ts>[^]]+)\] \"(?P<method>\S+) (?P<path>\S+) [^\"]*\" "
_ACCESS_LOG += r"(?P<status>\d+) (?P<bytes>\d+) \"[^\"]*\" \"(?P<agent>[^\"]*)\""
_OWN_LOG = r"^(?P<ts>\S+ \S+) \[(?P<client>[\d.]+)\] (?P<method>\w+) (?P<path>\S+) "
_OWN_LOG += r"status=(?P<status>\d+) sent=(?P<bytes>\d+) agent=(?P<agent>.*)$"
_CLOCK = "strftime(ts, '%Y-%m-%d %H:%M:%S')"
_LINES = {
    "access_log": """format('{} - - [{} +0800] "{} {} HTTP/1.1" {} {} "https://example.com/start" "{}"',
        client, strftime(ts, '%d/%b/%Y:%H:%M:%S'), method, path, status, bytes, agent)""",
    "regex": f"""format('{{}} [{{}}] {{}} {{}} status={{}} sent={{}} agent={{}}',
        {_CLOCK}, client, method, path, status, bytes, agent)""",
    "delimited": f"concat_ws('||', client, {_CLOCK}, method, path, status, bytes, agent)",
    "nested": "to_json({ts: ts, request: struct_pack(client, method, path, status, bytes, agent)})",
}
_DECODER = """
import struct

def decode(value):
    ts, status, size = struct.unpack_from(">IHQ", value)
    client, method, path, agent = value[14:].decode().split("\\0")
    return {"ts": ts, "status": status, "bytes": size, "client": client, "method": method, "path": path, "agent": agent}
"""
_AVRO_TYPES = {"varchar": "string", "timestamp": {"type": "long", "logicalType": "timestamp-micros"}}


@dataclass(frozen=True)
class Rewritten(Workload):
    """A workload's events in another format, with the answers of the original."""

    original: Workload
    changes: str
    """Keys of the source, as JSON."""

    @property
    def spec(self) -> dict[str, Any]:
        spec = super().spec
        next(iter(spec["sources"].values())).update(json.loads(self.changes))
        return spec

    def count(self) -> int:
        return self.original.count()

    def check(self, view: str, actual: pa.Table, tolerances: Mapping[str, float] = {}) -> None:
        self.original.check(view, actual, tolerances)


class Extracting(Tuned):
    """`regexp_extract` gives one group, so each column takes a call."""

    def __init__(self, pattern: str, clock: str, workload: Rewritten, topic: str) -> None:
        super().__init__(workload.original, topic)
        self._pattern, self._clock = pattern, clock

    def check(self, workload: Workload, layer: str = "speed") -> None:
        super().check(self.workload, layer)

    def _events(self, records: DataFrame) -> DataFrame:
        names = [part["name"] for part in PATTERN_PART.finditer(self._pattern) if part["name"]]
        pattern, kinds = self._pattern.replace("(?P<", "(?<").replace("[^]]", r"[^\]]"), self.workload.columns
        texts = {name: F.regexp_extract(F.col("value").cast("string"), pattern, n) for n, name in enumerate(names, 1)}
        columns = {name: text.cast(kinds[name].replace("varchar", "string")) for name, text in texts.items()}
        columns["ts"] = F.to_timestamp(texts["ts"], self._clock)
        return records.select(*(column.alias(name) for name, column in columns.items()))


def logs(bench: Bench) -> Iterator[Figure]:
    original = events.web(bench.size.events // 2)
    for name, form, pattern, clock in [
        ("access_log", "access_log", _ACCESS_LOG, "dd/MMM/yyyy:HH:mm:ss Z"),
        ("regex", {"type": "regex", "pattern": _OWN_LOG}, _OWN_LOG, "yyyy-MM-dd HH:mm:ss"),
    ]:
        with (
            _rewritten(original, "log", partial(_lines, name), format=form) as workload,
            new_topic(workload.lines()) as topic,
        ):
            own = rates(bench, workload, "Twintide", partial(consumed, bench.own, Twintide, workload, topic))
            peer = partial(consumed, bench.peer, partial(Extracting, pattern, clock), workload, topic)
            theirs = rates(bench, workload, "regexp_extract", peer)
        yield Figure(f"Stream, {name} from Kafka to HBase", "events/s", own, "regexp_extract", theirs, 2)


def files(bench: Bench) -> Iterator[Figure]:
    original = events.web(bench.size.events // 2)
    paths = {name: {"type": kind, "field": f"request.{name}"} for name, kind in original.columns.items()}
    decoder = {"type": "python", "decoder": "decoder.py", "length_prefix": 2}
    cases: dict[str, tuple[str, Writer, dict[str, Any]]] = {
        "JSON lines": ("json", partial(_packed, bytes), {}),
        "nested JSON": ("json", partial(_lines, "nested"), {"columns": paths | {"ts": "timestamp"}}),
        "a JSON array": ("json", partial(_copied, "FORMAT json, ARRAY true"), {}),
        "CSV": ("csv", partial(_copied, "FORMAT csv"), {"format": "csv"}),
        "text cut at ||": (
            "txt",
            partial(_lines, "delimited"),
            {"format": {"type": "csv", "delimiter": "||", "header": False}},
        ),
        "Parquet": ("parquet", partial(_copied, "FORMAT parquet"), {"format": "parquet"}),
        "Avro": ("avro", partial(_avro, original.columns), {"format": "avro"}),
        "a Python decoder": ("bin", _binary, {"format": decoder, "time": {"column": "ts", "format": "epoch_s"}}),
        "gz": ("gz", partial(_packed, partial(gzip.compress, compresslevel=6)), {}),
        "zstd": ("zst", partial(_packed, zstd.compress), {}),
        "bz2": ("bz2", partial(_packed, bz2.compress), {}),
        "zip": ("zip", _zipped, {}),
    }
    for name, (suffix, write, changes) in cases.items():
        with _rewritten(original, suffix, write, **changes) as workload:
            own = rates(bench, workload, name, partial(consumed, bench.own, Twintide, workload, None))
        yield Figure(f"Stream, {name} from files to SQLite", "events/s", own)


type Writer = Callable[[Path, Path], None]


@contextmanager
def _rewritten(original: Workload, suffix: str, write: Writer, **changes: Any) -> Iterator[Rewritten]:
    with TemporaryDirectory(prefix="twintide-bench-") as folder:
        written = tuple(Path(folder, f"{file.stem}.{suffix}") for file in original.files)
        for old, new in zip(original.files, written, strict=True):
            write(old, new)
        if isinstance(form := changes.get("format"), dict) and "decoder" in form:
            (decoder := Path(folder, form["decoder"])).write_text(_DECODER)
            changes["format"] = form | {"decoder": str(decoder)}
        yield Rewritten(original.project, written, original, json.dumps(changes))


def _rows(file: Path) -> duckdb.DuckDBPyRelation:
    db = duckdb.connect()
    db.execute(f"SET timezone = '{ZONE}'")
    return db.read_json(str(file), timestamp_format="none").select("* REPLACE (ts::timestamptz AS ts)")


def _lines(name: str, old: Path, new: Path) -> None:
    new.write_text("\n".join([*_rows(old).select(_LINES[name]).to_arrow_table()[0].to_pylist(), ""]))


def _copied(options: str, old: Path, new: Path) -> None:
    _rows(old).query("requests", f"COPY requests TO '{new}' ({options})")


def _packed(pack: Callable[[bytes], bytes], old: Path, new: Path) -> None:
    new.write_bytes(pack(old.read_bytes()))


def _zipped(old: Path, new: Path) -> None:
    with zipfile.ZipFile(new, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(old, old.name)


def _avro(columns: Mapping[str, str], old: Path, new: Path) -> None:
    fields = [{"name": name, "type": _AVRO_TYPES.get(kind, "long")} for name, kind in columns.items()]
    with new.open("wb") as file:
        fastavro.writer(
            file, {"type": "record", "name": "Request", "fields": fields}, _rows(old).to_arrow_table().to_pylist()
        )


def _binary(old: Path, new: Path) -> None:
    with new.open("wb") as file:
        for *numbers, texts in (
            _rows(old)
            .select("epoch(ts)::bigint, status, bytes, concat_ws(chr(0), client, method, path, agent)")
            .fetchall()
        ):
            file.write(struct.pack(">HIHQ", 14 + len(texts), *numbers) + texts.encode())
