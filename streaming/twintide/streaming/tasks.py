"""What a commit's tasks do."""

from collections.abc import Sequence

import pyarrow.compute as pc

from twintide.core.cluster import Batches
from twintide.core.kernel.run import Output, chunks, load_kernel
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Piece


def speed_task(
    definitions: str, sources: Sequence[str], born: int, objects: Objects, batches: Batches
) -> dict[str, Piece]:
    """Parse records once and run every view. With several sources, a `source` column says whose each record is."""
    kernel = load_kernel(objects, definitions)
    output = Output(kernel, objects, born)
    for chunk in chunks(batches):
        for number, source in enumerate(sources):
            records = chunk.filter(pc.equal(chunk["source"], number)) if len(sources) > 1 else chunk
            for parsed in kernel.parse(source, records):
                output.add(source, parsed)
    return output.finish()
