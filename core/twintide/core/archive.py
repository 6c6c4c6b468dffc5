"""The raw archive's format. An archive file is a folder of Parquet parts, and is never changed."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from twintide.core.kernel.parser import RECORDS
from twintide.core.state.manifest import Manifest
from twintide.core.state.objects import FORMAT, KEY_LENGTH, new_key

ARCHIVED = RECORDS.append(pa.field("commit", pa.int64()))
"""The columns that every part has. `commit` is the first commit of the file that the record first went into."""
_GROUP_ROWS = 125_000


def archive_name(manifest: Manifest, source: str, born: int) -> str:
    return f"{source}/v{FORMAT}-{manifest.store}-{new_key(born)}"


def own_files(manifest: Manifest, names: Iterable[str]) -> list[str]:
    """The files that were written for this store."""
    return list(filter(re.compile(rf".+/v\d+-{manifest.store}-[0-9a-f]{{{KEY_LENGTH}}}").fullmatch, names))


def committed(records: pa.Table, commit: int) -> pa.Table:
    return records.append_column("commit", pa.repeat(commit, records.num_rows))


def encode_part(archived: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        archived,
        sink,
        row_group_size=_GROUP_ROWS,
        data_page_size=128 << 10,
        compression="zstd",
        compression_level=1,
        use_dictionary=["header", "origin", "headers.list.element.key", "headers.list.element.value"],
        column_encoding=dict.fromkeys(["part", "position", "stamp", "commit"], "DELTA_BINARY_PACKED"),
        write_statistics=False,
    )
    return bytes(sink.getvalue().to_pybytes())


@contextmanager
def spooling(commit: int) -> Iterator[Callable[[pa.Table], Path]]:
    """A way to set records aside as local parts, which last until the block ends."""
    with TemporaryDirectory(prefix="twintide-") as folder:
        numbers = count()

        def spool(records: pa.Table) -> Path:
            path = Path(folder, str(next(numbers)))
            path.write_bytes(encode_part(committed(records, commit)))
            return path

        yield spool
