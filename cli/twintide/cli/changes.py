"""Commands that change the store or a topic, and need no Spark."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from twintide.cli.authoring import SourceArgument
from twintide.cli.options import topics_of
from twintide.cli.output import Format, FormatOption, show
from twintide.core.errors import UsageError, counted

if TYPE_CHECKING:
    from twintide.core.project.folder import Project

log = logging.getLogger(__name__)


def apply(
    project: Project,
    yes: Annotated[bool, typer.Option("--yes", help="Even if a view loses periods that can't be recomputed.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Make the project's sources, tables and views live. A running stream takes them up."""
    from twintide.batch.suites import require_valid_checks
    from twintide.core.compiler.project import compile_project
    from twintide.core.prepare import reach_store
    from twintide.core.protocol.apply import apply
    from twintide.core.state.snapshot import read_snapshot

    compiled, objects = compile_project(project), reach_store(project)
    require_valid_checks(compiled.definitions)
    before, after = read_snapshot(objects), apply(objects, compiled.definitions, compiled.tables, discard=yes)
    old, new = before.manifest.views, after.manifest.views
    changes = dict.fromkeys(before.definitions.views, "removed")
    for name, plan in after.definitions.views.items():
        if name not in old or old[name].id != new[name].id:
            next_step = "; run batch to build it" if after.building(plan) else ""
            changes[name] = ("replaced" if name in old else "added") + next_step
        elif old[name].basis != new[name].basis:
            changes[name] = "input changed; run batch to recompute it"
        elif plan != before.plan(name) or after.definitions.settings_of(name) != before.definitions.settings_of(name):
            changes[name] = "updated"
        else:
            changes[name] = "unchanged"
    show(format, {"views": changes}, [{"view": name, "change": change} for name, change in changes.items()])


def send(
    project: Project,
    source: SourceArgument,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, dir_okay=False)],
) -> None:
    """Produce files' records to a source's topic, and wait until Kafka has confirmed each."""
    from rich.console import Console

    from twintide.core.inputs.landing import file_records
    from twintide.core.inputs.send import send

    spec = project.source(source)
    if spec.kafka is None:
        raise UsageError(f"The source {source} has no topic. Give it kafka: {{topic: NAME}} in twintide.yaml.")
    with topics_of(project) as topics, Console(stderr=True).status("Sending") as progress:
        if topics is None:
            raise UsageError(f"The profile {project.profile_name} has no Kafka. Try --profile stack.")
        sent = 0
        for count in send(topics, spec.kafka.topic, (table for file in files for table in file_records(file, spec))):
            progress.update(f"Sent {(sent := sent + count):,} records")
    log.info("Sent %s to %s.", counted(sent, "record"), spec.kafka.topic)


def accept_gap(
    project: Project,
    source: SourceArgument,
    recompute: Annotated[
        bool, typer.Option("--recompute", help="Also recompute periods without records that missed the archive.")
    ] = False,
) -> None:
    """Go on past input that Kafka dropped. Answers then report the gap."""
    from twintide.core.prepare import prepare
    from twintide.core.protocol.gaps import accept

    project.source(source)
    snapshot = prepare(project)
    if source not in snapshot.definitions.sources:
        raise UsageError(f"The source {source} isn't live. Run `twintide apply` first.")
    kafka = snapshot.definitions.sources[source].kafka
    with topics_of(project) as topics:
        extent = topics.require(kafka.topic) if topics and kafka else None
    gaps = accept(snapshot.objects, source, extent, recompute=recompute)
    log.info("\n".join(f"Accepted: {gap.detail}" for gap in gaps) or f"{source} has no gap to accept.")
