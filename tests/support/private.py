"""Servers that a test starts for itself and may break: on loopback, with ports and a folder of their own."""

import random
import socket
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from twintide.infra import process, stack
from twintide.infra.service import LOOPBACK, Service
from twintide.infra.services.formats import site_xml

# Below the range from which outgoing connections take their ports, so that one stays free until its server starts.
_PORTS = iter(random.SystemRandom().sample(range(20_000, 32_000), 2000))


@dataclass(frozen=True)
class Private(Service):
    place: Path = field(kw_only=True)

    @property
    def folder(self):
        return self.place / self.name


def free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    raise OSError("No port is free.")


def amended(site, settings):
    """A Hadoop site file with more settings. Of two values for a key, Hadoop takes the later."""
    return site.removesuffix("</configuration>") + site_xml(settings).removeprefix("<configuration>")


@contextmanager
def running(*services):
    try:
        stack.up(services)
        yield
    finally:
        for service in services:
            for daemon in service.daemons:
                process.stop(service.pid_file(daemon), grace_seconds=0.5)
