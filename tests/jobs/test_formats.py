"""Files in each kind of container, through both layers on real Spark."""

import gzip
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.samples import DAY

COLUMNS = {"ts": "timestamp", "n": "integer"}
DECODER = f"def decode(value):\n    return {{'ts': '{DAY}', 'n': value[0] * %d}}\n"


def test_both_layers_read_them_and_a_source_that_rejects_everything_says_so(site):
    site.root.mkdir()
    (site.root / "decoder.py").write_text(DECODER % 1)
    (site.root / "a.bin").write_bytes(b"\x01\x02")
    pq.write_table(pa.table({"ts": [DAY] * 2, "n": [10, 20]}), site.root / "a.parquet")
    (site.root / "1.gz").write_bytes(whole := gzip.compress(json.dumps([{"ts": DAY, "n": 100}] * 2).encode()))
    (site.root / "2.gz").write_bytes(whole[:-4])
    with zipfile.ZipFile(site.root / "a.zip", "w") as archive:
        archive.writestr("a.csv", "ts,n\n" + "03/04/2026,1\n" * 30)
    formats = {
        "bin": {"type": "python", "decoder": "decoder.py", "record_size": 1},
        "parquet": "parquet",
        "gz": "json",
        "zip": "csv",
    }
    sources = {
        name: {"files": f"*.{name}", "format": each, "columns": COLUMNS, "time": "ts"} for name, each in formats.items()
    }
    site.write(sources, {f"of_{name}": f"SELECT sum(n) AS n FROM {name}" for name in formats})
    totals = "SELECT a.n, b.n, c.n FROM of_bin a, of_parquet b, of_gz c"

    for job, factor in [(["stream", "--once"], 1), (["batch"], 2)]:
        (site.root / "decoder.py").write_text(DECODER % factor)
        _, said = site.run(*job, status=1)
        assert site.rows(totals) == [(3 * factor, 30, 200)]
        assert "2.gz is cut off or damaged" in said
        (problem,) = site.json("status")["sources"]["zip"]["problems"]
        assert problem in said
        assert "rejects nearly everything: 30 of 30 records" in problem and "day or the month" in problem
