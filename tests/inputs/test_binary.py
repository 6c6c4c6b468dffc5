"""Parquet, Avro, and a project's own decoder."""

import io
import json
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.samples import DAY, read, source
from tests.support.world import as_tuples
from twintide.core.errors import Outage, UsageError
from twintide.core.inputs import containers
from twintide.core.inputs.files import Damaged, Unreadable
from twintide.core.inputs.records import read_records
from twintide.core.kernel.parser import RECORDS
from twintide.core.state.parts import Progress
from twintide.serving.preview import preview

TEN = datetime(2026, 3, 1, 10, 0, 0, 5, tzinfo=UTC)
AMOUNT = Decimal("12345678901234567890.12")
CELL = {"type": "record", "name": "Cell", "fields": [{"name": "id", "type": "long"}]}
FIELDS = {
    "ts": {"type": "long", "logicalType": "timestamp-micros"},
    "day": {"type": "int", "logicalType": "date"},
    "amount": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
    "note": ["null", "string"],
    "tags": {"type": "array", "items": "int"},
    "cell": CELL,
}
COLUMNS = {
    "ts": "timestamp",
    "day": "date",
    "amount": "decimal(30,2)",
    "note": "varchar",
    "tags": "integer[]",
    "cell": {"type": "bigint", "field": "cell.id"},
}
OBJECTS = [
    {"ts": TEN, "day": date(2026, 3, 1), "amount": AMOUNT, "note": note, "tags": [n], "cell": {"id": 2**62 + n}}
    for n, note in enumerate(["中\n", None, "", "d", "e"])
]
ROWS = [(*list(each.values())[:-1], each["cell"]["id"]) for each in OBJECTS]


def schema(**changes):
    return {"type": "record", "name": "E", "fields": [{"name": k, "type": v} for k, v in (FIELDS | changes).items()]}


def container(kind):
    file = io.BytesIO()
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(OBJECTS), file, row_group_size=3)
    else:
        fastavro.writer(file, schema(), OBJECTS, "snappy", sync_interval=60)
    return file.getvalue()


def message(record):
    fastavro.schemaless_writer(file := io.BytesIO(), schema(), record)
    return file.getvalue()


def from_messages(values, format):
    rows = [{"value": value, "part": 0, "position": n, "stamp": TEN} for n, value in enumerate(values)]
    found = preview("s", source(format, COLUMNS), "UTC", [pa.Table.from_pylist(rows, RECORDS)], None)
    return as_tuples(found.rows), found.rejects["reason"].to_pylist()


@pytest.mark.parametrize("kind", ["parquet", "avro"])
def test_a_file_keeps_its_values_and_can_be_read_on_from_any_step(monkeypatch, kind):
    monkeypatch.setattr(containers, "_MOST_ROWS", 2)
    data = container(kind)
    assert read(data, kind, COLUMNS) == (ROWS, [])
    for done in range(6):
        rest = read_records(io.BytesIO(data), "f", source(kind), Progress(line=done), complete=True)
        found = [(row["position"], json.loads(row["value"])["tags"]) for table, _ in rest for row in table.to_pylist()]
        assert found == [(n + 1, [n]) for n in range(done, 5)]
    with pytest.raises(Damaged, match="cut off"):
        next(read_records(io.BytesIO(data[:-20]), "f", source(kind), Progress(), complete=True))
    with pytest.raises(Unreadable, match=f"Give the source the format {kind}"):
        read(data, "json")


def test_avro_messages_with_a_schema_of_their_own():
    values = [*map(message, OBJECTS), None, message(OBJECTS[0])[:-1], message(OBJECTS[0]) + b"x"]
    rows, (tombstone, short, long) = from_messages(values, {"type": "avro", "content": json.dumps(schema())})
    assert rows == ROWS
    assert "tombstone" in tombstone and "can't be decoded" in short and "bytes are left over" in long


@pytest.fixture
def registry():
    """A stand-in with the two requests of Confluent's API that a reader makes."""
    reference = {"name": "Cell", "subject": "a/cell", "version": 2}
    known = {
        "/schemas/ids/7": {"schema": json.dumps(schema(cell="Cell")), "references": [reference]},
        "/subjects/a%2Fcell/versions/2": {"schema": json.dumps(CELL)},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in known else 404)
            self.end_headers()
            code = 40403 if self.path.startswith("/schemas/") else 404
            self.wfile.write(json.dumps(known.get(self.path, {"error_code": code})).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_avro_messages_with_the_registry_s_framing(registry):
    values = [*(b"\0\0\0\0\x07" + message(each) for each in OBJECTS), b"\0\0\0\0\x08", b"{}"]
    rows, (unknown, unframed) = from_messages(values, {"type": "avro", "registry": registry})
    assert rows == ROWS
    assert "the registry has no schemas/ids/8" in unknown and "zero byte" in unframed
    with pytest.raises(Outage, match="schema registry"):
        from_messages(values, {"type": "avro", "registry": f"{registry}/elsewhere"})
    moved = [source({"type": "avro", "registry": url}).parser("UTC") for url in (registry, "https://registry")]
    assert moved[0] == moved[1]


ONE = f"""
def decode(value):
    return {{"ts": "{DAY}", "n": 100 // value[0]}}
"""
ALL = f"""
import numpy as np

def decode_all(values):
    first = np.array([value[0] for value in values.to_pylist()])
    if not first.all():
        raise ZeroDivisionError
    return {{"ts": ["{DAY}"] * len(values), "n": 100 // first}}
"""


@pytest.mark.parametrize("code", [ONE, ALL])
@pytest.mark.parametrize(
    ("framing", "data"),
    [({"record_size": 2}, b"\n\xff\0\n\x02\r"), ({"length_prefix": 2}, b"\0\x01\n\0\x03\0\n\n\0\x02\x02\r")],
)
def test_a_decoder_that_raises_rejects_that_record_alone(code, framing, data):
    format = {"type": "python", "decoder": "d.py", "content": code, **framing}
    rows, (reason,) = read(data, format, {"n": "integer"})
    assert rows == [(10,), (50,)]
    assert reason.startswith("the record can't be decoded: ZeroDivisionError")
    with pytest.raises(Unreadable, match=f"no whole record at byte {len(data)}"):
        read(data + b"\0", format)


def test_a_decoder_that_cannot_be_loaded_is_refused():
    with pytest.raises(UsageError, match=r"d\.py: this can't be loaded: ValueError: define decode"):
        read(b"x", {"type": "python", "decoder": "d.py", "content": "x = 1"})
