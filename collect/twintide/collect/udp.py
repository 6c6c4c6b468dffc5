"""Lines or syslog over UDP, which can't be held back: what finds no room is dropped and counted."""

import select
import socket
import struct
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

from twintide.collect.framing import records_of
from twintide.collect.job import Job
from twintide.collect.listening import POLL_SECONDS
from twintide.collect.spool import Spool
from twintide.core.project.collectors import Socket

_BUFFER_BYTES = 16 << 20
_DATAGRAM_BYTES = 1 << 16
_SO_MEMINFO = 55
_MEMINFO = struct.Struct("32xI")
"""Linux's figures for a socket, of which the ninth counts what it dropped."""


def receive(job: Job, settings: Socket, listener: socket.socket, spool: Spool) -> None:
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES if sys.platform == "linux" else 4 << 20)
    listener.setblocking(False)
    admits = lru_cache(4096)(settings.admits)
    datagrams: list[bytes] = []
    size = overruns = 0

    def keep(taken: list[bytes]) -> None:
        group = records_of(taken if settings.syslog else b"\n".join(taken).split(b"\n"), settings)
        if not spool.append([group]):
            job.meter.drop("spool_full", len(group.values), job.name)

    # The disk is written by another thread, since the kernel's buffer can fill during one flush.
    with ThreadPoolExecutor(1) as pool:
        writing: Future[None] = pool.submit(keep, [])
        stopping = False
        while not stopping:
            stopping, until = job.stop.is_set(), time.monotonic() + POLL_SECONDS
            while size < _BUFFER_BYTES and (stopping or time.monotonic() < until):
                try:
                    data, sender = listener.recvfrom(_DATAGRAM_BYTES)
                except BlockingIOError:
                    if stopping:
                        break
                    select.select([listener], [], [], max(0, until - time.monotonic()))
                    continue
                size += sys.getsizeof(data)
                if admits(sender[0]):
                    datagrams.append(data)
                else:
                    job.meter.drop("not_allowed", 1, sender[0])
            if size and (writing.done() or stopping or size >= _BUFFER_BYTES):
                writing.result()
                writing, datagrams, size = pool.submit(keep, datagrams), [], 0
            before, overruns = overruns, _overruns(listener)
            job.meter.drop("overrun", (overruns - before) % (1 << 32), job.name)
        writing.result()


def _overruns(listener: socket.socket) -> int:
    if sys.platform != "linux":
        return 0
    return int(_MEMINFO.unpack(listener.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size))[0])
