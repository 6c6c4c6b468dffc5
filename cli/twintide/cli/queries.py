"""Commands that read. None needs a JVM."""

from typing import TYPE_CHECKING, Annotated

import typer

from twintide.cli.authoring import SourceArgument, ViewArgument
from twintide.cli.options import topics_of
from twintide.cli.output import Format, FormatOption, show, show_answer
from twintide.core.errors import UsageError

if TYPE_CHECKING:
    from twintide.core.project.folder import Project
    from twintide.serving import Reader

RawOption = Annotated[bool, typer.Option("--raw", help="In CSV, don't put ' before text that looks like a formula.")]


def _reader(project: Project) -> Reader:
    from twintide.serving import Reader

    return Reader.at(project.address)


def query(
    project: Project,
    what: Annotated[str, typer.Argument(metavar="VIEW|SQL", help="A view's name, or one SELECT over the views.")],
    where: Annotated[list[str] | None, typer.Option(metavar="COL=VALUE", help="Repeat a column for any of.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="T", help="The first date or time.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="T", help="Excluded, but a date includes its day.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COL,…", help="Roll up to these keys.")] = None,
    grain: Annotated[str | None, typer.Option(help="Roll time up to an hour, day, week, month or year.")] = None,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="Print at most this many rows.")] = None,
    format: FormatOption = Format.table,
    raw: RawOption = False,
) -> None:
    """Answer from the stream and the batch layer together."""
    if what.strip().replace("-", "_").isidentifier():
        filters: dict[str, list[str]] = {}
        for column, equals, value in (each.partition("=") for each in where or ()):
            if not equals:
                raise UsageError(f"Write --where as COL=VALUE; {column!r} has no =.")
            filters.setdefault(column.strip().lower(), []).append(value)
        keys = None if by is None else [key.strip() for key in by.split(",") if key.strip()]
        reader = _reader(project)
        answer = reader.view(what.strip(), where=filters, start=start, end=end, by=keys, grain=grain, limit=limit)
    elif any(option is not None for option in (where or None, start, end, by, grain, limit)):
        raise UsageError("--where, --from, --to, --by, --grain and --limit go with a view's name. Say it in the SQL.")
    else:
        answer = _reader(project).query(what)
    show_answer(format, answer, raw=raw)


def diff(project: Project, view: ViewArgument, format: FormatOption = Format.table, raw: RawOption = False) -> None:
    """Show what the last batch run corrected in a view."""
    reader = _reader(project)
    answer = reader.diff(view)
    show_answer(format, answer, raw=raw, footer=False)
    snapshot = reader.snapshot()
    if not snapshot.history(snapshot.plan(view).name).correction:
        typer.echo("No batch run has covered this view yet. Run `twintide batch`.", err=True)
    elif not answer.rows.num_rows:
        typer.echo("The last batch run found nothing to correct.", err=True)


def status(
    project: Project,
    every: Annotated[bool, typer.Option("--all", help="Show the checks of every period.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Show the position, each source's counts and lag, each view's periods, and what checks found."""
    from twintide.serving.status import status

    with topics_of(project) as topics:
        report = status(_reader(project).snapshot(), topics, None if every else 1 if format is Format.table else 100)
    counts = ("read", "accepted", "duplicate", "rejected", "erased", "lag")
    sources = [{"source": name, **{key: each[key] for key in counts}} for name, each in report["sources"].items()]
    if format is Format.table:
        at, stream = report["position"], "running" if report["stream_running"] else "stopped"
        when = f" at {at['committed_at']}" if at["committed_at"] else ""
        typer.echo(f"Commit {at['commit']}{when}, archived up to {report['sealed']}. The stream is {stream}.\n")
    views = [
        {"view": name, **each, "expired_before": each["expired_before"] or ""} for name, each in report["views"].items()
    ]
    checks = [
        {key: finding[key] for key in ("period", "subject", "outcome", "check", "observed")}
        for each in report["sources"].values()
        for finding in each["checks"]
    ]
    overrides = [
        {"overridden": name, **{key: override[key] for key in ("period", "by", "at", "reason", "failures")}}
        for name, each in report["sources"].items()
        for override in each["overrides"]
    ]
    show(format, report, sources, views, checks, overrides)
    for name, each in report["sources"].items() if format is not Format.json else ():
        held = [f"Failed checks hold back {', '.join(each['held'])}."] if each["held"] else []
        expired = [f"Raw records before {each['expired_before']} have expired."] if each["expired_before"] else []
        for problem in (*each["problems"], *held, *expired):
            typer.echo(f"{name}: {problem}", err=True)


def rejects(
    project: Project,
    source: SourceArgument,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="Print only the latest so many.")] = None,
    format: FormatOption = Format.table,
    raw: RawOption = False,
) -> None:
    """Show a source's rejected records, with their place and reason."""
    show_answer(format, _reader(project).rejects(source, limit), raw=raw)


def serve(
    project: Project,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on. The API has no login.")] = "127.0.0.1",
) -> None:
    """Serve the HTTP API."""
    from twintide.serving.api import LOOPBACK_NAMES, create_app, listen, serve

    app, listener = (
        create_app(_reader(project), LOOPBACK_NAMES if host in LOOPBACK_NAMES else ["*"]),
        listen(host, port),
    )
    typer.echo(f"Serving {project.spec.name} at http://{host}:{listener.getsockname()[1]}", err=True)
    serve(app, listener)
