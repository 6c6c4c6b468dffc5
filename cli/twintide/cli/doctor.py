"""Commands that get a cluster ready for a project."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from twintide.cli.output import Format, FormatOption, show
from twintide.core.errors import TwintideError, counted

if TYPE_CHECKING:
    from twintide.core.project.folder import Project


def doctor(project: Project, format: FormatOption = Format.table) -> None:
    """Check the programs and servers that the profile uses, and say how to fix each fault."""
    from twintide.infra.doctor.examine import examine
    from twintide.infra.doctor.finding import Status

    findings = examine(project)
    failed = sum(finding.status is Status.failed for finding in findings)
    rows = [asdict(finding) for finding in findings]
    show(format, {"profile": project.profile_name, "ok": not failed, "checks": rows}, rows)
    if failed:
        raise TwintideError(f"{counted(failed, 'check')} failed for the profile {project.profile_name}.")


def ddl(
    project: Project,
    regions: Annotated[
        int, typer.Option(min=1, max=4096, metavar="N", help="How many regions; about two for each region server.")
    ] = 16,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also let this user, the Thrift server's, read and write it.")
    ] = None,
) -> None:
    """Print the HBase shell statements that make the project's table, split into regions."""
    from twintide.core.store.ddl import statements

    typer.echo("\n".join(statements(project.spec.name, regions, user)))
