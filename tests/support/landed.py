from twintide.core.inputs.files import ProjectFiles
from twintide.core.inputs.landing import Landing
from twintide.core.project.spec import Source

SOURCE = {"files": "in/*", "format": "csv", "columns": {"ts": "timestamp", "n": "varchar"}, "time": "ts"}
HEADER = "ts,n\n"


class Folder:
    """A landing folder, followed by one stream or by a new one at each read."""

    def __init__(self, root, restarts):
        self.path, self.restarts = root / "in", restarts
        self.path.mkdir()
        self.landing = Landing(ProjectFiles(root), Source(**SOURCE), {})

    def append(self, name, text):
        with (self.path / name).open("a", newline="") as file:
            file.write(text)

    def rename(self, old, new):
        (self.path / old).rename(self.path / new)

    def read(self, complete=False):
        if self.restarts:
            self.landing = Landing(self.landing.place, self.landing.source, dict(self.landing.files))
        rows = [row for table in self.landing.read(complete=complete) for row in table.to_pylist()]
        return [f"{row['origin'][3:]}:{row['position']} {row['value'].decode()}" for row in rows]
