"""A source whose files land on HDFS."""

import gzip
import io
import json
import zipfile

import pytest

from tests.support.world import events_source
from twintide.infra.services import hdfs
from twintide.spark.session import spark_session

pytestmark = pytest.mark.servers


def test_files_on_hdfs_count_once_through_growth_and_renames_and_never_half_written(site):
    folder = f"{hdfs.URL}/twintide/{site.name}/landing"
    source = events_source({"x": "integer"}, files=[f"{folder}/day=*/*.jsonl", f"{folder}/loose/", f"{folder}/none/*"])
    del source["kafka"]
    site.write({"events": source}, {"total": "SELECT sum(x) FROM events"})
    with spark_session(site.project, "test") as spark:
        hadoop = spark._jvm.org.apache.hadoop.fs
        files = hadoop.Path(folder).getFileSystem(spark._jsc.hadoopConfiguration())

        def path(name):
            return hadoop.Path(f"{folder}/{name}")

        def write(output, *values):
            output.write("".join(json.dumps({"ts": "2026-03-01", "x": x}) + "\n" for x in values).encode())
            output.hflush()
            return output

        def total():
            site.stream_once(spark)
            return site.rows("FROM total")[0][0]

        write(files.create(path("day=1/a b%20;.jsonl")), 1, 2).close()
        write(files.create(path("loose/b")), 10).close()
        for skipped in ("loose/_SUCCESS", "loose/c._COPYING_", "loose/.d", "loose/deeper/e", "day=1/f.txt"):
            write(files.create(path(skipped)), 10_000).close()
        unfinished = write(files.create(path("day=2/g.jsonl")), 100)
        assert total() == 13

        write(unfinished, 200).close()
        write(files.append(path("loose/b")), 20).close()
        assert files.rename(path("day=1/a b%20;.jsonl"), path("day=2/moved.jsonl"))
        assert total() == 333
        site.batch(spark)
        assert (total(), site.answer("FROM total").settled) == (333, True)

        line = json.dumps({"ts": "2026-03-01", "x": 1000}).encode()
        with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
            zipped.writestr("m", line + b"\n" + line)
        for name, data in [("loose/h.gz", gzip.compress(line)), ("loose/i.zip", archive.getvalue())]:
            (output := files.create(path(name))).write(data)
            output.close()
        assert total() == 3333
