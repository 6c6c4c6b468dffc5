"""Running all of a profile's checks side by side, within a time limit."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import replace
from threading import Thread

from twintide.core.errors import TwintideError
from twintide.core.project.folder import Project
from twintide.infra.doctor import archive, hadoop, hbase, kafka, programs, yarn
from twintide.infra.doctor.finding import Checks, Finding, Findings, failed

log = logging.getLogger(__name__)
LIMIT_SECONDS = 45
_LOGIN = re.compile(r"(?<=://)\S*:\S*@")


def examine(project: Project) -> list[Finding]:
    systems = (programs, kafka, hbase, hadoop, archive, yarn)
    return run({name: check for system in systems for name, check in system.checks(project).items()})


def run(checks: Checks, seconds: float = LIMIT_SECONDS) -> list[Finding]:
    found: dict[str, list[Finding]] = {name: [] for name in checks}
    # A pool would wait at exit for a client that hangs.
    threads = {name: Thread(target=_record, args=(name, checks[name], found[name]), daemon=True) for name in checks}
    for thread in threads.values():
        thread.start()
    deadline = time.monotonic() + seconds
    findings = []
    for name, thread in threads.items():
        thread.join(deadline - time.monotonic())
        late = thread.is_alive()
        findings += found[name]
        if late:
            findings.append(failed(name, f"No answer came within {seconds:g} s. Check the server and the way to it."))
    return [replace(finding, detail=_LOGIN.sub("***@", finding.detail)) for finding in findings]


def _record(name: str, check: Callable[[], Findings], found: list[Finding]) -> None:
    try:
        for finding in check():
            found.append(finding)
    except TwintideError as error:
        found.append(failed(name, str(error)))
    except Exception as error:  # One client's surprise must not hide what the other checks found.
        log.debug("The check %s failed.", name, exc_info=True)
        reason = str(error).partition("\n")[0]
        found.append(failed(name, f"Unexpected {type(error).__name__}: {reason} (--verbose shows where)"))
