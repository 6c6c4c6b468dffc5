"""Commands that take jobs to a cluster."""

import logging
import signal
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from twintide.cli.output import Format, FormatOption, show, write
from twintide.core.errors import UsageError

if TYPE_CHECKING:
    from twintide.core.project.folder import Project

log = logging.getLogger(__name__)
PASSING_ON = {"ignore_unknown_options": True, "allow_extra_args": True}


class Job(StrEnum):
    stream = "stream"
    batch = "batch"
    backfill = "backfill"
    upkeep = "upkeep"


class Mode(StrEnum):
    cluster = "cluster"
    client = "client"


def package(project: Project, format: FormatOption = Format.table) -> None:
    """Build what a cluster's nodes need: Python, Twintide, the project and jars. `submit` does this by itself."""
    from twintide.infra.package import package
    from twintide.infra.spark_home import cluster_connector, cluster_spark

    spark = cluster_spark(project)
    rows = [
        {"package": each.kind, "bytes": each.file.stat().st_size, "file": str(each.file)}
        for each in package(project, spark, cluster_connector(project))
    ]
    show(format, {"spark": spark.version, "packages": rows}, rows)


def submit(
    project: Project,
    context: typer.Context,
    job: Annotated[Job, typer.Argument(help="The job. Its own options follow; `twintide JOB --help` lists them.")],
    print_only: Annotated[bool, typer.Option("--print", help="Upload, and print a command to run later.")] = False,
    deploy_mode: Annotated[Mode | None, typer.Option(help="Where the driver runs; on YARN, in the cluster.")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the project's stream on YARN.")] = False,
) -> None:
    """Run a job through spark-submit. A batch job is waited for; a stream, until it is committing."""
    from twintide.infra.follow import follow
    from twintide.infra.submit import submission

    if stop:
        if job is not Job.stream or context.args or print_only or deploy_mode:
            raise UsageError("--stop takes no other job or option: `twintide submit stream --stop`.")
        _stop_stream(project)
        return
    root = context.find_root()
    # Parsing the job's options here makes a wrong one fail before anything is uploaded.
    root.command.get_command(root, job).make_context(job, list(context.args), root)  # type: ignore[attr-defined]
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    mode = deploy_mode.value if deploy_mode else None
    with submission(project, [job.value, *context.args], deploy_mode=mode, lasting=print_only) as ready:
        if print_only:
            typer.echo(ready.shell_command)
            return
        report = follow(project, ready)
    write(report.output.encode())
    for text in filter(None, (report.messages, report.error)):
        typer.echo(text, err=True)
    raise typer.Exit(report.status or 0)


def _stop_stream(project: Project) -> None:
    from twintide.infra.follow import stop_streams
    from twintide.infra.hadoop import hadoop_client
    from twintide.infra.spark_home import cluster_settings
    from twintide.infra.submit import submit_variables

    if project.profile.spark.master != "yarn":
        raise UsageError(f"The profile {project.profile_name} isn't on YARN. Send its stream's process SIGTERM.")
    with hadoop_client(project, submit_variables(project), cluster_settings(project)) as hadoop:
        if not stop_streams(project, hadoop):
            log.info("%s has no stream on YARN.", project.spec.name)
