"""Running a submission: until a batch job has ended, or a stream is committing."""

import logging
import math
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from twintide.core.project.folder import Project
from twintide.infra.hadoop import Application, Hadoop
from twintide.infra.report import Report, read_report
from twintide.infra.submit import Submission, stream_tag

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5
_QUEUED_SECONDS = 60


def follow(project: Project, job: Submission) -> Report:
    """Whatever interrupts this also ends the job. Only a stream that is committing is left running."""
    file = Path(job.properties_file).with_suffix(".log")
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as output:
        process = subprocess.Popen(
            job.command,
            env=os.environ | job.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        _announce(job, process)
        report = _await_report(job, process)
    except BaseException:
        _end(job, process)
        log.warning("Stopped %s. What it had committed or published stays.", job.name)
        raise
    if log.isEnabledFor(logging.DEBUG):
        log.debug("%s", file.read_text(errors="replace"))
    if report and report.status is None:
        _leave_running(project, job, process, file)
        return report.but(status=0)
    outcome = report or _failure(job, file)
    _end(job, process)
    if report:
        file.unlink()
    return outcome


def stop_streams(project: Project, hadoop: Hadoop, before: Application | None = None) -> list[Application]:
    """Kill the project's streams on YARN, or those that were submitted before one."""
    running = [each for each in hadoop.applications(stream_tag(project)) if not each.ended]
    chosen = [each for each in running if before is None or each.started < before.started]
    for each in chosen:
        hadoop.kill(each)
        log.info("Stopped the stream %s.", each.id)
    return chosen


def _announce(job: Submission, process: subprocess.Popen[bytes]) -> None:
    """Returns once YARN runs the application. From then on spark-submit watches it, through any outage of YARN."""
    log.info("Submitting %s to %s in %s mode.", job.name, job.master, job.deploy_mode)
    named, overdue = False, time.monotonic() + _QUEUED_SECONDS
    while job.hadoop:
        ended, application = process.poll() is not None, _application(job)
        if application and not named:
            named = True
            log.info("Application %s\nTracking address: %s", application.id, application.tracking_url)
        if ended or (application and application.state == "RUNNING"):
            return
        if application and time.monotonic() > overdue:
            overdue = math.inf
            log.info("It waits for YARN to start it. The tracking address says why.")
        time.sleep(_POLL_SECONDS)


def _await_report(job: Submission, process: subprocess.Popen[bytes]) -> Report | None:
    while process.poll() is None:
        if job.endless and (report := read_report(job.address, job.key)):
            return report
        time.sleep(_POLL_SECONDS)
    report = read_report(job.address, job.key)
    # A stream that is gone isn't committing, whatever it last said.
    return report if report and report.status is not None else None


def _leave_running(project: Project, job: Submission, process: subprocess.Popen[bytes], file: Path) -> None:
    if job.hadoop and (application := _application(job)):
        # A displaced stream stops by itself, but one that YARN is just restarting would take the lease back.
        stop_streams(project, job.hadoop, before=application)
    if job.deploy_mode == "cluster":
        _kill(process)
        file.unlink()
        log.info("The stream is committing. Stop it with `twintide submit stream --stop`.")
    else:
        log.info("The stream is committing. Its driver logs to %s. Stop it with `kill %d`.", file, process.pid)


def _failure(job: Submission, file: Path) -> Report:
    """For a job that didn't get as far as its own report."""
    application = _application(job)
    lines = file.read_text(errors="replace").splitlines()
    faults = [line for line in lines if line.startswith(("Exception in thread", "Error"))]
    cause = (application and application.diagnostics) or "\n".join(faults[:1] or lines[-5:])
    logs = f", and the logs at {application.tracking_url}" if application else ""
    return Report(status=1, error=f"{job.name} failed: {cause.strip()[:1500]}\nSee {file}{logs}")


def _end(job: Submission, process: subprocess.Popen[bytes]) -> None:
    """The client goes first, so that it can't submit after the search."""
    _kill(process)
    if job.hadoop and (application := _application(job)) and not application.ended:
        job.hadoop.kill(application)


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def _application(job: Submission) -> Application | None:
    return next(iter(job.hadoop.applications(job.key)), None) if job.hadoop else None
