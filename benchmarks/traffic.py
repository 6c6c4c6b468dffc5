"""A server in a process of its own, and a client that leaves the cores to it."""

import re
import selectors
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing import get_context

from fastapi import FastAPI

from twintide.core.errors import TwintideError
from twintide.infra.service import LOOPBACK
from twintide.serving.api import listen, serve

_PATIENCE_SECONDS = 300
_HEAD = re.compile(rb"HTTP/1.1 (\d+).*?content-length: (\d+).*?\r\n\r\n", re.DOTALL)


@contextmanager
def served(app: Callable[[], FastAPI]) -> Iterator[int]:
    """The port of one process, which runs the app as `twintide serve` runs its own."""
    with listen(LOOPBACK, 0) as listener:
        process = get_context("spawn").Process(target=_serve, args=(app, listener))
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


def _serve(app: Callable[[], FastAPI], listener: socket.socket) -> None:
    serve(app(), listener)


def request(path: str, body: str | None = None) -> bytes:
    """A GET, or with a body a POST."""
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}\r\n\r\n".encode()
    head = f"Host: {LOOPBACK}\r\nContent-Type: application/json\r\nContent-Length: {len(body.encode())}"
    return f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


@dataclass
class Exchange:
    number: int
    sent: float
    body: bytes = b""
    seconds: float = 0


def load(port: int, requests: Iterable[bytes], connections: int, seconds: float = _PATIENCE_SECONDS) -> list[Exchange]:
    """Each connection sends a request when its last is answered, until the requests or the seconds run out."""
    waiting, exchanges, deadline = enumerate(requests), list[Exchange](), time.perf_counter() + seconds

    def send(connection: socket.socket) -> None:
        if (now := time.perf_counter()) < deadline and (following := next(waiting, None)):
            exchanges.append(Exchange(following[0], now))
            under_way[connection] = exchanges[-1]
            connection.sendall(following[1])
        else:
            selector.unregister(connection)

    under_way: dict[socket.socket, Exchange] = {}
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(connections):
            connection = stack.enter_context(socket.create_connection((LOOPBACK, port), _PATIENCE_SECONDS))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(connection, selectors.EVENT_READ, connection)
            send(connection)
        while selector.get_map():
            if not (ready := selector.select(_PATIENCE_SECONDS)):
                raise TwintideError("The server has stopped answering.")
            for key, _ in ready:
                if _receive(key.data, under_way[key.data]):
                    send(key.data)
    return exchanges


def _receive(connection: socket.socket, exchange: Exchange) -> bool:
    """Whether the response is complete."""
    if not (received := connection.recv(1 << 18)):
        raise TwintideError("The server closed a connection.")
    exchange.body += received
    if not (head := _HEAD.match(exchange.body)) or len(exchange.body) < head.end() + int(head[2]):
        return False
    exchange.body, exchange.seconds = exchange.body[head.end() :], time.perf_counter() - exchange.sent
    if head[1] != b"200":
        raise TwintideError(f"The server answered {head[1].decode()}: {exchange.body.decode()}")
    return True
