"""What listeners share: each writes to a spool, from which records go on to the sink."""

import logging
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from twintide.collect.job import Job
from twintide.collect.spool import Spool, read_spooled
from twintide.core.errors import TwintideError
from twintide.core.project.collectors import Listener, endpoint

log = logging.getLogger(__name__)
POLL_SECONDS = 0.1


def listen[T: Listener](
    job: Job, settings: T, kind: socket.SocketKind, receive: Callable[[Job, T, socket.socket, Spool], None]
) -> None:
    """`receive` runs until the job is stopped. With `once`, the spool is emptied and nothing is received."""
    with closing(Spool(job.state / "spool", settings.spool_mb << 20, job.meter)) as spool:
        if not job.once:
            with _bound(job, settings, kind) as listener, ThreadPoolExecutor(1) as pool:
                receiving = pool.submit(receive, job, settings, listener, spool)
                receiving.add_done_callback(lambda _: job.stop.set())
                try:
                    job.persist(partial(_forward, job, spool))
                finally:
                    job.stop.set()
                receiving.result()
        job.persist(partial(_drain, job, spool))
        if spool.oldest():
            log.warning("Records wait in %s for the next run.", spool.folder)


def _forward(job: Job, spool: Spool) -> None:
    while not job.stop.wait(job.sink.interval):
        while _send_oldest(job, spool) and spool.is_behind() and not job.stop.is_set():
            pass


def _drain(job: Job, spool: Spool) -> None:
    """A backlog doesn't hold up a collector that is told to stop."""
    while not (job.stop.is_set() and spool.is_behind()) and _send_oldest(job, spool):
        pass


def _send_oldest(job: Job, spool: Spool) -> bool:
    if file := spool.oldest():
        for group in read_spooled(file):
            job.deliver(group, job.name)
        spool.remove(file)
    return bool(file)


def _bound(job: Job, settings: Listener, kind: socket.SocketKind) -> socket.socket:
    host, port = endpoint(settings.listen)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if kind == socket.SOCK_STREAM:
            listener = socket.create_server((host, port), family=family, backlog=1024)
        else:
            listener = socket.socket(family, kind)
            listener.bind((host, port))
    except OSError as error:
        raise TwintideError(
            f"collectors.{job.name}: {settings.listen} can't be listened on: {error.strerror}. Choose another address."
        ) from None
    log.info("Listening on %s, port %d.", host, port)
    return listener
