"""What a commit's tasks do."""

from twintide.core.cluster import Batches, Records
from twintide.core.kernel.run import Output, chunks, load_kernel
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Piece
from twintide.core.state.tiles import TileWriter


def speed_task(definitions: str, born: int, objects: Objects, records: Records) -> dict[str, Piece]:
    """Parse records once, and run every view."""
    kernel = load_kernel(objects, definitions)
    output = Output(kernel, TileWriter(objects, born))
    for source, table in records:
        for parsed in kernel.parse(source, table):
            output.add(source, parsed)
    return output.finish()


def source_task(definitions: str, source: str, born: int, objects: Objects, batches: Batches) -> dict[str, Piece]:
    return speed_task(definitions, born, objects, ((source, chunk) for chunk in chunks(batches)))
