"""What a check finds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

REQUEST_SECONDS = 5
"""How long a server has to answer one request."""


class Status(StrEnum):
    ok = "ok"
    warning = "warning"
    """Jobs can run, but there is something to know first."""
    failed = "failed"
    unused = "unused"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    version: str
    detail: str
    """What was found and, after a fault, the way out."""


Findings = Iterator[Finding]
Checks = dict[str, Callable[[], Findings]]
"""Checks that can run side by side. An error ends one, and is reported as a failure under its name."""


def ok(check: str, detail: str, version: str = "") -> Finding:
    return Finding(check, Status.ok, version, detail)


def warning(check: str, detail: str, version: str = "") -> Finding:
    return Finding(check, Status.warning, version, detail)


def failed(check: str, detail: str, version: str = "") -> Finding:
    return Finding(check, Status.failed, version, detail)


def unused(check: str, why: str) -> Checks:
    return {check: lambda: iter([Finding(check, Status.unused, "", why)])}
