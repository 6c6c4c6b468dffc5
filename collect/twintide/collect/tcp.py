"""Lines or syslog over TCP."""

import logging
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import BoundedSemaphore

from twintide.collect.framing import Framer, records_of
from twintide.collect.job import Job
from twintide.collect.listening import POLL_SECONDS
from twintide.collect.spool import Spool
from twintide.core.project.collectors import Socket

log = logging.getLogger(__name__)
MOST_CONNECTIONS = 512
_READ_BYTES = 512 << 10


def receive(job: Job, settings: Socket, listener: socket.socket, spool: Spool) -> None:
    free = BoundedSemaphore(MOST_CONNECTIONS)

    def serve(connection: socket.socket, peer: str) -> None:
        try:
            with connection, suppress(OSError):
                if _take_all(job, settings, connection, peer, spool):
                    _close_by_reset(connection, False)
        except Exception:
            log.exception("The connection from %s failed.", peer)
        finally:
            free.release()

    # So a sender sees an orderly close only when all that it sent is safe, and never because this process died.
    _close_by_reset(listener, True)
    listener.settimeout(POLL_SECONDS)
    with ThreadPoolExecutor(MOST_CONNECTIONS) as pool:
        try:
            while not job.stop.is_set():
                with suppress(TimeoutError, ConnectionError):
                    connection, (peer, *_) = listener.accept()
                    _close_by_reset(connection, True)
                    if settings.admits(peer) and free.acquire(blocking=False):
                        pool.submit(serve, connection, peer)
                    else:
                        job.meter.refused.inc()
                        connection.close()
        finally:
            job.stop.set()


def _take_all(job: Job, settings: Socket, connection: socket.socket, peer: str, spool: Spool) -> bool:
    """Whether the sender finished, and all of it is in the spool."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.settimeout(0.5)
    framer = Framer(syslog=bool(settings.syslog))
    while not job.stop.is_set():
        try:
            data = connection.recv(_READ_BYTES)
        except TimeoutError:
            continue
        except OSError:
            break
        if frames := framer.feed(data) if data else framer.end():
            group = records_of(frames, settings)
            # While the spool is full nothing is read, and TCP holds the sender back.
            while not spool.append([group]):
                if job.stop.wait(POLL_SECONDS):
                    job.meter.drop("spool_full", len(group.values), peer)
                    return False
        if framer.fault:
            job.meter.drop(framer.fault, 1, peer)
            return False
        if not data:
            return True
    job.meter.drop("cut_off", int(framer.is_inside_record()), peer)
    return False


def _close_by_reset(connection: socket.socket, reset: bool) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
