"""What the protocol needs from the machines that hold rows. The driver sees only what tasks return."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import pyarrow as pa

from twintide.core.state.objects import Objects
from twintide.core.state.parts import Range

T = TypeVar("T")
R = TypeVar("R")
Task = Callable[[Objects, T], R]
"""Runs on an executor, perhaps more than once, with that executor's way to the store."""
Batches = Iterator[pa.RecordBatch]
Records = Iterator[tuple[str, pa.Table]]
"""Tables of raw records, each with its source's name."""


class Cluster(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks can run at once."""

    def map(self, task: Task[T, R], items: Sequence[T]) -> list[R]: ...

    def scan(self, files: Sequence[str], task: Task[Batches, R]) -> list[R]:
        """Give each record of these archive files to one task."""

    def shuffle(
        self,
        files: Sequence[str],
        split: Task[Batches, Iterable[tuple[int, bytes]]],
        buckets: int,
        task: Task[Iterator[bytes], R],
    ) -> list[R]:
        """Scan with `split`, and then run a task on all that it put into each bucket."""

    def copy_range(self, offsets: Range, commit: int, name: str) -> int:
        """Write what Kafka still has of a range to a new archive file, and count the records."""

    def add_file(self, parts: Sequence[Path], name: str) -> None:
        """Move local Parquet parts into a new archive file."""

    def list_files(self) -> list[str]: ...

    def delete_file(self, name: str) -> None: ...
