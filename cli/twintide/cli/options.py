"""The options that every command on a project takes, before or after the command's name."""

import annotationlib
import logging
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from twintide.core.inputs.topics import Topics
    from twintide.core.project.folder import Project

_PANEL = "Project"
ProfileOption = Annotated[
    str | None,
    typer.Option("--profile", help="local, stack, or your own. Also TWINTIDE_PROFILE.", rich_help_panel=_PANEL),
]
FolderOption = Annotated[
    Path | None, typer.Option("--project", help="The project's folder; by default, this one.", rich_help_panel=_PANEL)
]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show Spark's output and stack traces.", rich_help_panel=_PANEL)
]


@dataclass
class Chosen:
    profile: str | None = None
    folder: Path | None = None
    verbose: bool = False
    shipped: Project | None = None
    """The project that came with a submitted job."""


chosen = Chosen()


def choose(profile: ProfileOption = None, folder: FolderOption = None, verbose: VerboseOption = False) -> None:
    chosen.profile, chosen.folder = profile or chosen.profile, folder or chosen.folder
    chosen.verbose |= verbose
    logging.getLogger("twintide").setLevel(logging.DEBUG if chosen.verbose else logging.INFO)


def on_project(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command from a function whose first parameter is the open project."""
    shared = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in signature(choose).parameters.values()]
    # The project's class isn't imported until a command runs.
    declared = signature(command, annotation_format=annotationlib.Format.FORWARDREF)
    own = list(declared.parameters.values())[1:]

    @wraps(command)
    def run(**arguments: Any) -> None:
        from twintide.core.project.folder import open_project

        choose(**{each.name: arguments.pop(each.name) for each in shared})
        command(chosen.shipped or open_project(chosen.folder, chosen.profile), **arguments)

    run.__signature__ = declared.replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    return run


def topics_of(project: Project) -> closing[Topics] | nullcontext[None]:
    from twintide.core.inputs.topics import Topics

    kafka = project.profile.kafka
    return closing(Topics(kafka.bootstrap, create=project.built_in)) if kafka else nullcontext()
