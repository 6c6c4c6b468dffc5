"""The `twintide` command. Its modules import what is heavy only when a command runs."""

import logging
import sys
from types import SimpleNamespace
from typing import Annotated

import typer

from twintide.cli import authoring, brief, changes, collect, doctor, jobs, queries, scaffold, stack, submit
from twintide.cli.options import FolderOption, ProfileOption, VerboseOption, choose, chosen, on_project
from twintide.core.errors import TwintideError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

app.command(rich_help_panel="Write")(scaffold.init)
for panel, commands in {
    "Write": (authoring.check, authoring.explain, authoring.parse),
    "Take in": (changes.send, collect.collect),
    "Run": (jobs.stream, jobs.batch, jobs.backfill, jobs.upkeep, changes.apply, changes.accept_gap),
    "Deploy": (doctor.doctor, doctor.ddl, submit.package),
    "Read": (queries.query, queries.diff, queries.status, queries.rejects, queries.serve),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(on_project(command))
app.command(rich_help_panel="Deploy", context_settings=submit.PASSING_ON)(on_project(submit.submit))
app.add_typer(stack.app, name="stack", rich_help_panel="Run")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"twintide {version('twintide')}")
        raise typer.Exit


@app.callback()
def twintide(
    context: typer.Context,
    profile: ProfileOption = None,
    folder: FolderOption = None,
    verbose: VerboseOption = False,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """One SQL view, kept fresh by a stream and made exact by a batch layer."""
    chosen.profile, chosen.folder, chosen.verbose = None, None, False
    choose(profile, folder, verbose)
    if context.obj and context.invoked_subcommand in brief.COMMANDS:
        context.obj.brief = True
        brief.begin()


def show_logs() -> None:
    logging.getLogger("twintide").addHandler(logging.StreamHandler())
    logging.getLogger().addHandler(logging.NullHandler())


def explain(error: Exception) -> tuple[int, str]:
    """An error's exit status and message."""
    if isinstance(error, TwintideError):
        return error.exit_status, str(error)
    if isinstance(error, OSError) and error.filename:
        return 1, f"{error.filename}: {error.strerror}."
    return 1, f"Unexpected {type(error).__name__}: {str(error).partition(chr(10))[0]} (--verbose shows where)"


def main() -> None:
    """The one place where errors are printed."""
    show_logs()
    # Only a command that is given this has the process to itself.
    process = SimpleNamespace(brief=False)
    try:
        app(obj=process)
    except SystemExit as end:
        if process.brief and not end.code:
            brief.end()
        raise
    except Exception as error:
        if chosen.verbose:
            logging.getLogger("twintide").exception("")
        status, message = explain(error)
        typer.echo(message, err=True)
        sys.exit(status)
