"""What the batch layer's checks found."""

from typing import Literal

from twintide.core.model import Model
from twintide.core.state.pages import Digest, Page


class Finding(Model):
    subject: str
    """The source or the view."""
    check: str
    outcome: Literal["passed", "failed", "noted"]
    """A measure with no threshold is only noted, as is a failed expectation that isn't critical."""
    observed: str
    value: float | None = None
    """The measure, or the number of unexpected values."""


class Report(Model):
    """One run's findings for one period."""

    at: int
    cut: int
    findings: tuple[Finding, ...]
    held: bool = False

    @property
    def failures(self) -> str:
        failed = (each for each in self.findings if each.outcome == "failed")
        return "; ".join(f"{each.subject} failed {each.check}: {each.observed}" for each in failed)


class Override(Model):
    """An operator's decision to publish a period in spite of these failures."""

    period: int
    failures: str
    by: str
    at: int
    reason: str


class Held(Model):
    failures: dict[int, str] = {}
    """For each period that is held back."""


class Record(Page[int, str]):
    """A source's record of checks: the key of each period's last report. Only a run that holds the pin changes it."""

    overrides: tuple[Override, ...] = ()

    @staticmethod
    def digest(value: str) -> Digest:
        return Digest()


class Reports(Model):
    """A record with all its pages read."""

    latest: dict[int, str]
    overrides: tuple[Override, ...]
