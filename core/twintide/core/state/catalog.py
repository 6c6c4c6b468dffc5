"""A source's archive files."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from twintide.core.model import Model
from twintide.core.state.objects import KEY_LENGTH, Objects, birth
from twintide.core.state.pages import Digest, Page, Search


class ArchiveFile(Model):
    name: str
    first: int
    last: int
    records: int
    clock: str
    periods: tuple[int, ...]
    """Under that clock, the file has no record outside these periods."""
    arrived: int | None = None
    """For a file that was made from others, the arrival of the newest."""
    copies: int | None = None

    @property
    def arrival(self) -> int:
        return self.arrived or birth(self.name[-KEY_LENGTH:])


class FilePage(Page[int, ArchiveFile]):
    """Files by their first commit."""

    @staticmethod
    def digest(value: ArchiveFile) -> Digest:
        periods, copies = value.periods, value.copies or 0
        age = max(value.arrival // 1000, min(periods))
        spans = {"commit": (value.first, value.last), "period": (min(periods), max(periods)), "age": (age, age)}
        return Digest(tags=frozenset([value.clock]), spans=spans | {"copies": (copies, copies)})


@dataclass(frozen=True)
class Catalog:
    """Each search yields files in the order of their commits."""

    objects: Objects
    root: FilePage

    @property
    def count(self) -> int:
        return self.root.count

    @property
    def files(self) -> list[ArchiveFile]:
        """This reads every page."""
        return [file for _, file in self.root.find(self.objects)]

    @property
    def newest(self) -> ArchiveFile | None:
        last = max(self.root.entries, default=None) or (self.root.links and self.root.links[-1].last)
        return self.root.pick(self.objects, [last])[last] if isinstance(last, int) else None

    def after(self, commit: int) -> Iterator[ArchiveFile]:
        return self._find(lambda digest: digest.spans["commit"][1] > commit)

    def holding(self, periods: Collection[int]) -> Iterator[ArchiveFile]:
        def reaches(digest: Digest) -> bool:
            low, high = digest.spans["period"]
            return any(low <= period <= high for period in periods)

        return (file for file in self._find(reaches) if any(period in periods for period in file.periods))

    def older(self, seconds: int) -> Iterator[ArchiveFile]:
        """With records whose period and arrival are both before a time."""
        return self._find(lambda digest: digest.spans["age"][0] < seconds)

    def without_copies(self, copies: int) -> Iterator[ArchiveFile]:
        return self._find(lambda digest: digest.spans["copies"] != (copies, copies))

    def off_clock(self, clock: str) -> Iterator[ArchiveFile]:
        return self._find(lambda digest: digest.tags - {clock})

    def write(self, changes: Mapping[int, ArchiveFile | None], born: int) -> dict[str, object]:
        """Store the catalog with files put in or taken out, and return the changes to its source's state."""
        root = self.root.changed(self.objects, born, changes)
        clocks = sorted({clock for digest in root.digests for clock in digest.tags})
        return {"catalog": self.objects.write(root, born), "clocks": tuple(clocks)}

    def _find(self, search: Search) -> Iterator[ArchiveFile]:
        return (file for _, file in self.root.find(self.objects, search))
