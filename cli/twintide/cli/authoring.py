"""Commands for writing a project. None needs a JVM or a server."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twintide.cli.output import Format, FormatOption, show, show_rows, write
from twintide.core.errors import UsageError, suggest

if TYPE_CHECKING:
    from twintide.core.project.folder import Project

SourceArgument = Annotated[str, typer.Argument(metavar="SOURCE", help="A source in twintide.yaml.")]
ViewArgument = Annotated[str, typer.Argument(metavar="VIEW", help="A view's name.")]


def check(project: Project, format: FormatOption = Format.table) -> None:
    """Validate the project file, the reference tables, every view and every check."""
    from twintide.batch.suites import require_valid_checks
    from twintide.core.compiler.project import compile_project

    definitions = compile_project(project).definitions
    require_valid_checks(definitions)
    views = [
        {
            "view": name,
            "source": plan.source,
            "time": next((column.name for column in plan.columns if plan.time and column.sql == plan.time.key), ""),
            "columns": ", ".join(column.name for column in plan.columns),
        }
        for name, plan in definitions.views.items()
    ]
    show(format, {"views": views}, views)
    typer.echo("The project is valid." if views else "The project is valid. Add a view as views/NAME.sql.", err=True)


def explain(project: Project, view: ViewArgument, format: FormatOption = Format.table) -> None:
    """Show how a view is split between events, stored state and reading."""
    from twintide.core.compiler.project import compile_project

    plans = compile_project(project).definitions.views
    if view not in plans:
        raise UsageError(f"There is no view {view}. {suggest(view, plans)}")
    plan = plans[view]
    steps = {
        "rows": ("What is computed from each event", [plan.rows]),
        "partial": (
            "What the stream and the batch layer store",
            [each.partial("FROM rows") for each in plan.relations],
        ),
        "merge": ("How stored rows are combined", [each.merge() for each in plan.relations]),
        "finish": ("What a reader computes from both layers' rows", [plan.finish("FROM state")]),
    }
    if format is Format.table:
        sections = (
            f"-- {step}: {title}\n" + "".join(f"{sql};\n" for sql in sqls) for step, (title, sqls) in steps.items()
        )
        write("\n".join(sections).encode())
    else:
        rows = [{"step": step, "sql": sql} for step, (_, sqls) in steps.items() for sql in sqls]
        show(format, {"view": view, "source": plan.source, "steps": rows}, rows)


def parse(
    project: Project,
    source: SourceArgument,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A file in the source's format.")],
    format: FormatOption = Format.table,
    limit: Annotated[int | None, typer.Option(min=0, help="Print this many rows and rejects; a table has 20.")] = None,
) -> None:
    """Show how a file is read: its rows, and its rejects with their reasons."""
    from twintide.core.inputs.landing import file_records
    from twintide.serving.preview import preview
    from twintide.serving.render import json_rows

    spec, zone = project.source(source), project.spec.timezone
    found = preview(
        source, spec, zone, file_records(file, spec), 20 if limit is None and format is Format.table else limit
    )
    if format is Format.json:
        counts = json.dumps({"accepted": found.accepted, "rejected": found.rejected})[1:].encode()
        write(
            b'{"rows": %s, "rejects": %s, %s\n' % (json_rows(found.rows, zone), json_rows(found.rejects, zone), counts)
        )
    else:
        show_rows(format, found.rows, zone)
        if found.rejects.num_rows and format is Format.table:
            write(b"\n")
            show_rows(format, found.rejects, zone)
    if found.reason:
        typer.echo(f"Nearly everything is rejected. The commonest reason: {found.reason}.", err=True)
    if found.absent:
        typer.echo(f"No row has a value for {', '.join(found.absent)}. Check the spelling against the file.", err=True)
    typer.echo(f"{found.accepted:,} accepted, {found.rejected:,} rejected", err=True)
