"""Bytes through a source's reader and parser, as `twintide parse` takes them."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.world import as_tuples
from twintide.core.inputs.landing import file_records
from twintide.core.project.spec import Source
from twintide.serving.preview import preview

DAY = "2026-03-01"


def source(format, columns=None, **settings):
    return Source(files="*", format=format, columns={"ts": "timestamp", **(columns or {})}, **{"time": "ts"} | settings)


def previewed(data, spec, name="f"):
    with TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(data.encode(spec.format.encoding) if isinstance(data, str) else data)
        return preview("s", spec, "UTC", file_records(Path(folder, name), spec), None)


def read(data, format, columns=None, name="f", **settings):
    """The rows' values in the columns given, and the rejects' reasons."""
    found = previewed(data, source(format, columns, **settings), name)
    return as_tuples(found.rows.select(list(columns or ["ts"]))), found.rejects["reason"].to_pylist()
