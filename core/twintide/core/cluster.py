"""What the protocol needs from the machines that hold rows. The driver sees only what tasks return."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from twintide.core.inputs.files import Files
from twintide.core.state.objects import Objects
from twintide.core.state.parts import Range

type Task[T, R] = Callable[[Objects, T], R]
"""Runs on an executor, perhaps more than once, with that executor's way to the store."""
Batches = Iterator[pa.RecordBatch]
Records = Iterator[tuple[str, pa.Table]]
"""Tables of raw records, each with its source's name."""


@dataclass(frozen=True)
class Aside[R]:
    """What a task returns in place of its result to leave tables on a shelf, each under a label."""

    result: R
    tables: Mapping[str, pa.Table]


class Shelf(Protocol):
    """Rows that tasks have set aside. They stay on the executors."""

    def frame(self, label: str, schema: pa.Schema) -> AbstractContextManager[Any]:
        """All the rows under a label, as a Spark DataFrame."""


class Cluster(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks can run at once."""

    def shelf(self) -> AbstractContextManager[Shelf]: ...

    def map[T, R](self, task: Task[T, R | Aside[R]], items: Sequence[T], shelf: Shelf | None = None) -> list[R]: ...

    def scan[R](self, files: Sequence[str], task: Task[Batches, R | Aside[R]], shelf: Shelf | None = None) -> list[R]:
        """Give each record of these archive files to one task."""

    def shuffle[R](
        self,
        files: Sequence[str],
        split: Task[Batches, Iterable[tuple[int, bytes]]],
        buckets: int,
        task: Task[Iterator[pa.Buffer], R | Aside[R]],
        shelf: Shelf | None = None,
    ) -> list[R]:
        """Scan with `split`, and then run a task on all that it put into each bucket."""

    def copy_range(self, offsets: Range, commit: int, name: str) -> int:
        """Write what Kafka still has of a range to a new archive file, and count the records."""

    def add_file(self, parts: Sequence[Path], name: str) -> None:
        """Move local Parquet parts into a new archive file."""

    def rewrite(self, files: Sequence[str], task: Task[Batches, Iterable[pa.Table]], tasks: int, name: str) -> int:
        """Write the records that tasks keep of these archive files to a new one, and count them."""

    def replicate(self, name: str, copies: int) -> None:
        """Have the file system keep so many copies of an archive file, if it keeps copies."""

    def hadoop_files(self) -> Files | None:
        """A way to files that have a URL."""

    def size(self, files: Sequence[str]) -> int:
        """The bytes that these archive files take."""

    def list_files(self) -> list[str]: ...

    def delete_file(self, name: str) -> None: ...
