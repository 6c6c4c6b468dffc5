"""No bytes crash a reader or a parser, and each record becomes one event or one reject."""

import gzip
import io
import json
import os
import random
import zipfile
from contextlib import suppress

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.samples import DAY, source
from twintide.core.engine import connect
from twintide.core.inputs.files import Unreadable
from twintide.core.inputs.landing import file_records
from twintide.core.kernel.parser import RECORDS, Parser
from twintide.core.project.spec import Source

ROUNDS = 25 * int(os.environ.get("TWINTIDE_SOAK", "1"))
OBJECT = {"ts": DAY, "n": 12, "o": {"l": [1, 2]}}
JSON = json.dumps(OBJECT).encode()
SCHEMA = {"type": "record", "name": "E", "fields": [{"name": "ts", "type": "string"}, {"name": "n", "type": "int"}]}
NUMBER = {"n": "integer", "half": {"type": "tinyint", "sql": "n // 2"}}
NESTED = NUMBER | {"l": {"type": "integer[]", "field": "o.l"}, "e": {"type": "decimal(20,8)", "field": "o.l[0]"}}
SPICE = [
    *(bytes([each]) for each in b'"\\\n\r\0\xff\xe4,|[]{} -.9e'),
    b"\xef\xbb\xbf",
    b"\\u0000",
    b"\\ud800",
    b"9" * 40,
]


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("m"), JSON)


CASES = {
    "json": (source("json", NESTED), JSON),
    "array": (source("json", NESTED), b"[%s,\n%s]" % (JSON, JSON)),
    "gz": (source("json"), gzip.compress(JSON, mtime=0)),
    "zip": (source("json"), written(zipped)),
    "csv": (source({"type": "csv", "thousands": ","}, NUMBER), f'ts,n\n{DAY},"12"\n{DAY},1'.encode()),
    "long delimiter": (source({"type": "csv", "delimiter": "||", "header": False}, NUMBER), f'{DAY}||"12"'.encode()),
    "access_log": (
        Source(files="*", format="access_log"),
        rb'::1 - u [01/Mar/2026:18:00:00 +0800] "GET /\xe4\xb8\xad HTTP/1.1" 200 5 "-" "a \"b\""',
    ),
    "regex": (
        source({"type": "regex", "pattern": r"(?P<ts>\S+) (?P<n>\w+)", "start": r"\d", "encoding": "gb18030"}, NUMBER),
        f"{DAY} 12\n 中\n{DAY} 1".encode("gb18030"),
    ),
    "parquet": (source("parquet", NESTED), written(lambda file: pq.write_table(pa.Table.from_pylist([OBJECT]), file))),
    "avro": (
        source({"type": "avro", "content": json.dumps(SCHEMA)}, NUMBER),
        written(lambda file: fastavro.writer(file, SCHEMA, [OBJECT], sync_marker=bytes(16))),
    ),
    "python": (
        source({"type": "python", "decoder": "d", "content": "from json import loads as decode", "length_prefix": 1}),
        bytes([len(JSON)]) + JSON,
    ),
}


def spoilt(rng, data):
    for _ in range(rng.randrange(1, 4)):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice([b"", rng.randbytes(1), *rng.sample(SPICE, 4)]) + data[at + rng.randrange(3) :]
    return data


@pytest.mark.parametrize("case", CASES)
def test_spoilt_files_and_messages(tmp_path, case):
    (spec, clean), rng, path = CASES[case], random.Random(case), tmp_path / f"f.{case}"
    parser = Parser(connect("Asia/Shanghai", threads=1), spec)

    def accepted(records):
        found = list(parser.parse(records))
        assert sum(len(each.events) + len(each.rejects) for each in found) == len(records)
        assert all(reason for each in found for reason in each.rejects["reason"].to_pylist())
        return sum(len(each.events) for each in found)

    path.write_bytes(clean)
    (records,) = file_records(path, spec)
    assert accepted(records) == len(records) > 0
    for _ in range(ROUNDS):
        path.write_bytes(spoilt(rng, clean))
        with suppress(Unreadable):
            sum(map(accepted, file_records(path, spec)))
    row = records.to_pylist()[0]
    value = written(lambda file: fastavro.schemaless_writer(file, SCHEMA, OBJECT)) if case == "avro" else row["value"]
    values = [value, None, b"", *(spoilt(rng, value) for _ in range(100 * ROUNDS))]
    messages = [row | {"value": each, "header": None} for each in values]
    assert 0 < accepted(pa.Table.from_pylist(messages, RECORDS)) < len(values)
