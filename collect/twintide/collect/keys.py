"""The Kafka key of each record."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twintide.collect.groups import Group
from twintide.core.engine import connect
from twintide.core.kernel.parser import RECORDS, Parser
from twintide.core.project.spec import Source


class Keys:
    """A column's value as text, read just as the stream will read it. A record that it will reject has no key."""

    def __init__(self, source: Source, zone: str, column: str) -> None:
        self._parser, self._column = Parser(connect(zone), source), column

    def __call__(self, group: Group) -> pa.ChunkedArray:
        count = len(group.values)
        positions = pa.array(np.arange(count))
        constants = {"header": group.header, "origin": "", "part": -1, "stamp": datetime.now(UTC)}
        columns = {field.name: pa.repeat(pa.scalar(constants.get(field.name), field.type), count) for field in RECORDS}
        records = pa.table(columns | {"value": group.values, "position": positions}, schema=RECORDS)
        events = pa.concat_tables(parsed.events for parsed in self._parser.parse(records, carry=("position",)))
        return events[self._column].cast(pa.string()).take(pc.index_in(positions, events["__position"]))
