"""The raw archive's format. An archive file is a folder of Parquet parts, and is never changed."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from twintide.core.errors import TwintideError
from twintide.core.kernel.parser import RECORDS
from twintide.core.state.manifest import Manifest
from twintide.core.state.objects import FORMAT, KEY_LENGTH, new_key

ARCHIVED = RECORDS.append(pa.field("commit", pa.int64()))
"""The columns that every part has. `commit` is the first commit of the file that the record first went into."""
_HEADERS = pa.list_(pa.struct({"key": pa.string(), "value": pa.binary()}))
WHOLE = pa.schema([*RECORDS, ("key", pa.binary()), ("headers", _HEADERS), ARCHIVED.field("commit")])
"""With the columns that only records from Kafka have, and that no parser reads."""
_GROUP_BYTES = 32 << 20
_PART_BYTES = 32 << 20
_ENCODING = {
    "data_page_size": 128 << 10,
    "compression": "zstd",
    "compression_level": 1,
    "use_dictionary": ["header", "origin", "headers.list.element.key", "headers.list.element.value"],
    "column_encoding": dict.fromkeys(["part", "position", "stamp", "commit"], "DELTA_BINARY_PACKED"),
    "write_statistics": False,
    "write_page_checksum": True,
}


def archive_name(manifest: Manifest, source: str, born: int) -> str:
    return f"{source}/v{FORMAT}-{manifest.store}-{new_key(born)}"


def own_files(manifest: Manifest, names: Iterable[str]) -> list[str]:
    """The files that were written for this store."""
    return list(filter(re.compile(rf".+/v\d+-{manifest.store}-[0-9a-f]{{{KEY_LENGTH}}}").fullmatch, names))


def committed(records: pa.Table, commit: int) -> pa.Table:
    return records.append_column("commit", pa.repeat(commit, records.num_rows))


class Spool:
    """Sets archived records aside as local parts, which last until it is closed."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="twintide-")
        self._parts: list[Path] = []
        self._writer: pq.ParquetWriter | None = None

    def add(self, archived: pa.Table) -> None:
        """A part crosses the JVM as one value, so it ends at the first row group that makes it large."""
        step = max(1, _GROUP_BYTES * len(archived) // max(archived.nbytes, 1))
        for start in range(0, len(archived), step):
            if self._writer is None:
                self._parts.append(Path(self._folder.name, str(len(self._parts))))
                self._writer = pq.ParquetWriter(self._parts[-1], archived.schema, **_ENCODING)
            self._writer.write_table(archived.slice(start, step))
            if self._parts[-1].stat().st_size >= _PART_BYTES:
                self.parts()

    def parts(self) -> list[Path]:
        """End the part that is open."""
        if self._writer is not None:
            self._writer.close()
            self._writer = None
        return self._parts

    def close(self) -> None:
        with self._folder:
            self.parts()


def decode_part(name: str, part: pa.Buffer) -> Iterator[pa.RecordBatch]:
    try:
        file = pq.ParquetFile(pa.BufferReader(part), page_checksum_verification=True)
        stored = [name for name in WHOLE.names if name in file.schema_arrow.names]
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, stored, use_threads=False)
            columns = [rows[each.name] if each.name in stored else pa.nulls(len(rows), each.type) for each in WHOLE]
            yield from pa.table(columns, WHOLE.names).cast(WHOLE).to_batches()
    except (pa.ArrowInvalid, OSError) as error:
        raise TwintideError(f"The archive's {name} is damaged: {error}. Restore it, and run this again.") from error
