"""The command that runs a collector."""

import signal
from threading import Event, Thread
from typing import TYPE_CHECKING, Annotated

import typer

from twintide.cli.options import topics_of

if TYPE_CHECKING:
    from twintide.core.project.folder import Project


def collect(
    project: Project,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A collector in twintide.yaml.")],
    once: Annotated[bool, typer.Option("--once", help="Take what is there, and stop.")] = False,
    metrics: Annotated[
        str | None, typer.Option(metavar="[ADDRESS:]PORT", help="Serve Prometheus metrics, by default on loopback.")
    ] = None,
) -> None:
    """Bring records from logs, sockets, a table, a queue or a file server to a source. Needs no Java."""
    from twintide.collect.run import run

    stop = Event()
    for request in (signal.SIGINT, signal.SIGTERM):
        # The signal can come while this thread holds the event's lock.
        signal.signal(request, lambda *_: Thread(target=stop.set).start())
    with topics_of(project) as topics:
        run(project, name, topics, stop, once=once, metrics=metrics)
