"""Writing to a source's landing folder, in whole files."""

import re
import secrets
from datetime import UTC, datetime
from pathlib import Path, PurePath

import pyarrow as pa
import pyarrow.compute as pc

from twintide.collect.disk import replacing
from twintide.collect.groups import Group
from twintide.core.errors import Outage
from twintide.core.inputs.files import is_url
from twintide.core.project.spec import Source


def landing_name(root: Path, source: Source, stem: str) -> Path | None:
    """A path with that stem which one of the source's globs matches."""
    for pattern in source.files:
        if is_url(pattern) or pattern.endswith((".zip", ".xz")):
            continue
        is_folder = (root / pattern).is_dir() or pattern.endswith("/")
        glob = PurePath(pattern, "*") if is_folder else PurePath(pattern)
        before, star, after = glob.name.replace("**", "*").rpartition("*")
        parts = [*(part for part in glob.parts[:-1] if part != "**"), before + stem + after]
        name = PurePath(*(re.sub(r"\[(.)[^]]*\]|[*?]", lambda found: found[1] or "0", part) for part in parts))
        if star and name.full_match(glob):
            return root / name
    return None


class FolderSink:
    interval = 1.0

    def __init__(self, root: Path, source: Source, collector: str) -> None:
        self._root, self._source, self._collector = root, source, collector

    def __str__(self) -> str:
        return "its landing folder"

    def write(self, group: Group) -> None:
        stem = f"{self._collector}-{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}"
        path = landing_name(self._root, self._source, stem)
        assert path
        values = group.values
        if self._source.format.type == "json":
            # In JSON, a line break can only be white space.
            values = pc.replace_substring_regex(values, r"[\r\n]", " ")
        lines = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), pa.scalar(b"\n"))[0].as_buffer()
        try:
            # The name's ending, such as .gz, chooses the compression.
            with replacing(path) as hidden, pa.output_stream(hidden) as file:
                file.writelines([self._heading(group), lines, b"\n"])
        except OSError as error:
            raise Outage(f"{path.parent} can't be written to: {error.strerror or error}.") from error

    def _heading(self, group: Group) -> bytes:
        """As in a topic, records that came with no header are in the declared order."""
        format = self._source.format
        if format.type != "csv" or not format.header:
            return b""
        if group.header:
            return group.header + b"\n"
        names = ('"' + name.replace('"', '""') + '"' for name in self._source.fields.values())
        return f"{(format.delimiter or ',').join(names)}\n".encode(format.encoding)
