"""Commands that run Spark jobs."""

import logging
import signal
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twintide.cli.output import Format, FormatOption, show
from twintide.core.errors import TwintideError, UsageError, counted

if TYPE_CHECKING:
    from twintide.batch.scope import Request
    from twintide.cli.start import Start
    from twintide.core.project.folder import Project
    from twintide.core.state.objects import Objects
    from twintide.spark.cluster import SparkCluster


log = logging.getLogger(__name__)


def _reason(text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise UsageError("--publish-anyway needs a reason, which goes on the record.")
    return text


def _in_order(context: typer.Context, option: typer.CallbackParam, day: datetime) -> datetime:
    """Checked while options are parsed, so that `submit` refuses the range before it uploads anything."""
    days = {**context.params, option.name: day}
    if (first := days.get("first")) and (last := days.get("last")) and first > last:
        raise UsageError(f"--from {first.date()} is after --to {last.date()}.")
    return day


def _day(name: str, help: str) -> Any:
    return typer.Option(name, metavar="DAY", formats=["%Y-%m-%d"], callback=_in_order, help=help)


AnywayOption = Annotated[
    str | None,
    typer.Option(
        "--publish-anyway", metavar="REASON", callback=_reason, help="Publish periods whose checks fail, on the record."
    ),
]


def _patiently[T](work: Callable[[], T]) -> T:
    from twintide.core.protocol.patience import Patience
    from twintide.spark.session import explained

    return Patience().call(explained()(work))


def stream(
    project: Project, once: Annotated[bool, typer.Option("--once", help="Take what is there, and stop.")] = False
) -> None:
    """Run the speed layer. On Ctrl-C or SIGTERM it finishes its commit and stops."""
    stop = Event()

    def listen() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, ask_to_stop)

    def ask_to_stop(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    listen()
    from twintide.cli.start import Start
    from twintide.streaming.job import Stream, require_no_stopped_files

    start = Start(project, stop)
    with start.cluster("stream") as cluster:
        listen()  # Spark has taken SIGINT for itself.
        records = Stream(start.objects, cluster, project.root, stop, once=once).run()
    log.info("Read %s.", counted(records, "new record"))
    if once:
        require_no_stopped_files(start.objects)


def batch(project: Project, anyway: AnywayOption = None, format: FormatOption = Format.table) -> None:
    """Recompute whatever is dirty from the raw archive, and publish it."""
    from twintide.batch.scope import Request
    from twintide.cli.start import Start

    _recompute(Start(project), Request(), anyway, format)


def backfill(
    project: Project,
    first: Annotated[datetime, _day("--from", "The first day.")],
    last: Annotated[datetime, _day("--to", "The last day.")],
    view: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this view; can be repeated.")] = None,
    anyway: AnywayOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Recompute days from the raw archive, dirty or not."""
    from twintide.batch.scope import Request
    from twintide.cli.start import Start
    from twintide.core.state.snapshot import read_snapshot

    start = Start(project)
    views = tuple(read_snapshot(start.objects).plan(name).name for name in view or ())
    _recompute(start, Request((first.date(), last.date()), views), anyway, format)


def _recompute(start: Start, request: Request, anyway: str | None, format: Format) -> None:
    from twintide.batch.run import run_batch
    from twintide.batch.suites import require_valid_checks
    from twintide.core.kernel.periods import moment
    from twintide.core.kernel.rejects import alarm
    from twintide.core.protocol.chores import catch_up
    from twintide.core.state.parts import Tally
    from twintide.streaming.job import require_no_stopped_files

    project, objects, zone = start.project, start.objects, start.definitions.zone
    require_valid_checks(start.definitions)
    with start.cluster("batch") as cluster:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Giving up the pin spares the next run a wait.
        unread = _commit_waiting_input(project, objects, cluster)
        waiver = (cluster.spark.sparkContext.sparkUser(), anyway) if anyway else None
        outcome = _patiently(lambda: run_batch(objects, cluster, replace(request, waiver=waiver)))
        rows = [
            {
                "source": source,
                "period": moment(period, zone).isoformat(),
                **tally.model_dump(exclude={"failed", "error"}),
            }
            for source, tallies in outcome.published.items()
            for period, tally in sorted(tallies.items())
        ]
        show(format, {"published": rows}, rows)
        log.info("Published %s.", counted(len(rows), "period"))
        for source, tallies in outcome.published.items():
            if rejecting := alarm(source, sum(tallies.values(), Tally())):
                log.warning("%s", rejecting)
        _patiently(lambda: catch_up(objects, cluster))
    if problems := [*outcome.problems, *([str(unread)] if unread else [])]:
        raise TwintideError("\n".join(problems))
    require_no_stopped_files(objects)


def upkeep(project: Project) -> None:
    """Archive, fold, expire, compact and collect garbage, as a running stream does by itself."""
    from twintide.cli.start import Start
    from twintide.core.protocol.chores import catch_up
    from twintide.core.state.snapshot import read_snapshot

    start = Start(project)
    with start.cluster("upkeep") as cluster:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        _patiently(lambda: catch_up(start.objects, cluster))
    after = read_snapshot(start.objects)
    files = counted(sum(after.catalog(source).count for source in after.manifest.sources), "file")
    segments = counted(len(after.manifest.speed), "speed segment")
    log.info("Archived up to commit %d, in %s. %s left.", after.manifest.sealed, files, segments)
    for source, state in after.manifest.sources.items():
        for gap in state.gaps:
            if gap.kind == "unsealed" and not gap.accepted:
                raise TwintideError(f"{gap.detail} To go on without them: `twintide accept-gap {source} --recompute`.")


def _commit_waiting_input(project: Project, objects: Objects, cluster: SparkCluster) -> TwintideError | None:
    """Why the input couldn't be read, if so. That is no reason to leave what was committed unarchived."""
    from twintide.core.protocol.commit import Displaced
    from twintide.streaming.job import Stream

    try:
        Stream(objects, cluster, project.root, Event(), once=True).run(displace=False)
    except Displaced:
        log.info("A stream is running, so this run covers what it has committed.")
    except TwintideError as error:
        return error
    return None
