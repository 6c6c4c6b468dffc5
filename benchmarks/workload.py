"""A project with its events, and their right answers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import sqlglot
import yaml
from sqlglot import exp

from twintide.core.errors import TwintideError

ZONE = "Asia/Shanghai"
_COLLISIONS = 2
"""However small a distinct count is, its estimate can be off by this many."""


@dataclass(frozen=True)
class Workload:
    project: Path
    files: tuple[Path, ...]

    @property
    def spec(self) -> dict[str, Any]:
        return dict(yaml.safe_load((self.project / "twintide.yaml").read_text()))

    @property
    def source(self) -> str:
        return str(next(iter(self.spec["sources"])))

    @property
    def columns(self) -> dict[str, str]:
        """The first is the events' id."""
        return dict(self.spec["sources"][self.source]["columns"])

    @property
    def format(self) -> str:
        return "json" if self.spec["sources"][self.source]["format"] == "json" else "csv"

    @property
    def views(self) -> dict[str, str]:
        return {file.stem: file.read_text() for file in sorted(self.project.glob("views/*.sql"))}

    def keys(self, view: str) -> list[str]:
        """What a view groups by, with its time last."""
        keys = [each for each in parsed(self.views[view]).selects if not each.find(exp.AggFunc)]
        return [each.alias_or_name for each in sorted(keys, key=lambda each: isinstance(each, exp.Alias))]

    def lines(self) -> Iterator[bytes]:
        for file in self.files:
            yield from file.read_bytes().splitlines()

    def count(self) -> int:
        return sum(file.read_bytes().count(b"\n") for file in self.files)

    def check(self, view: str, actual: pa.Table, tolerances: Mapping[str, float] = {}) -> None:
        """Raise unless the rows are the oracle's, in any order. `tolerances` gives estimates a relative error."""
        expected = oracle(self)[view]
        if actual.num_rows != expected.num_rows:
            raise TwintideError(f"{view} has {actual.num_rows} rows, and should have {expected.num_rows}.")
        order = [(key, "ascending") for key in self.keys(view)]
        actual = actual.select(expected.column_names).cast(expected.schema).sort_by(order)
        expected = expected.sort_by(order)
        for field in expected.schema:
            found, right = actual[field.name].to_numpy(), expected[field.name].to_numpy()
            # Engines round a floating-point sum differently.
            tolerance = tolerances.get(field.name, 1e-9 if pa.types.is_floating(field.type) else 0)
            slack = _COLLISIONS * (field.name in tolerances)
            agrees = np.isclose(found, right, rtol=tolerance, atol=slack) if tolerance else found == right
            if not agrees.all():
                row = int(agrees.argmin())
                should = expected.slice(row, 1).to_pylist()[0]
                raise TwintideError(f"{view} has {field.name} = {found[row]} for {should}.")


def parsed(sql: str) -> exp.Select:
    return sqlglot.parse_one(sql, "duckdb", into=exp.Select)


@cache
def oracle(workload: Workload) -> dict[str, pa.Table]:
    """Each view's right rows: the project's SQL, run by plain DuckDB over all the events at once."""
    columns = {name: kind.replace("timestamp", "timestamptz") for name, kind in workload.columns.items()}
    read = "read_json(?, columns = ?)" if workload.format == "json" else "read_csv(?, columns = ?, header = false)"
    with duckdb.connect() as db:
        db.execute("SET timezone = ?", [ZONE])
        db.execute(f"CREATE TABLE {workload.source} AS FROM {read}", [list(map(str, workload.files)), columns])
        return {view: db.sql(sql).to_arrow_table() for view, sql in workload.views.items()}
