"""The rows of Parquet and Avro files as JSON objects, in which form they are archived, sent and parsed."""

from collections.abc import Iterator
from itertools import batched, islice
from typing import BinaryIO

import pyarrow as pa

from twintide.core.errors import TwintideError
from twintide.core.inputs.files import Damaged, is_of_machine
from twintide.core.kernel.decoders import as_json, json_objects

_BATCH_BYTES = 4 << 20
_MOST_ROWS = 32_768


def json_rows(file: BinaryIO, name: str, kind: str, skipped: int) -> Iterator[pa.Array]:
    """All rows after the first `skipped`."""
    try:
        yield from (_parquet if kind == "parquet" else _avro)(file, skipped)
    except Exception as error:
        # Between them, the readers and their codecs raise errors of every kind.
        if isinstance(error, TwintideError) or is_of_machine(error):
            raise
        why = " ".join(str(error).split()).rstrip(".")[:200] or "it ends early"
        raise Damaged(f"{name} can't be read as {kind.title()}: {why}. If it is cut off, copy it again.") from error


def _parquet(file: BinaryIO, skipped: int) -> Iterator[pa.Array]:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(pa.PythonFile(file, "r"), buffer_size=1 << 20, page_checksum_verification=True)
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        if skipped >= group.num_rows:
            skipped -= group.num_rows
            continue
        step = min(_MOST_ROWS, max(1, _BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)))
        for batch in parquet.iter_batches(step, [number], use_threads=False):
            rows, skipped = batch[skipped:], max(0, skipped - len(batch))
            if len(rows):
                yield json_objects(pa.table(rows)).combine_chunks().cast(pa.binary())


def _avro(file: BinaryIO, skipped: int) -> Iterator[pa.Array]:
    import fastavro

    # Nothing is taken from a file that is cut off, so that a whole copy can replace it.
    file.seek(0)
    count = sum(block.num_records for block in fastavro.block_reader(file))
    if count <= skipped:
        return
    step = min(_MOST_ROWS, max(1, _BATCH_BYTES // 8 * count // file.tell()))
    file.seek(0)
    for records in batched(islice(fastavro.reader(file), skipped, None), step, strict=False):
        at = file.tell()
        yield pa.array(map(as_json, records), pa.binary())
        file.seek(at)
