"""A TCP relay on loopback that a test puts in front of its own server, to lose replies and connections."""

import socket
import threading
import time
from contextlib import suppress

REQUESTS, REPLIES = "requests", "replies"


class Relay:
    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._links = set()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.refusing = False
        """New connections are closed at once."""
        self.delay = 0
        """Seconds that everything is held, in either direction."""
        self.delayed = 0
        self.delay_next_reply = False
        """The next reply is kept back until its client sends another request."""
        self.on_request = lambda link, data: None
        """Sees each request before the server does, and may hold it, or set the link's `before_reply`."""
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Returns how many connections there were."""
        return len([link.cut() for link in list(self._links)])

    def half_close(self, direction):
        return len([link.half_close(direction) for link in list(self._links)])

    def close(self):
        _end(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    if self.refusing:
                        raise ConnectionRefusedError
                    link = Link(client, socket.create_connection(self._target))
                except OSError:
                    _end(client)
                    continue
                self._links.add(link)
                for pump in (self._requests, self._replies):
                    threading.Thread(target=pump, args=(link,), daemon=True).start()

    def _requests(self, link):
        with suppress(OSError):
            while data := link.client.recv(1 << 16):
                self.on_request(link, data)
                link.asked.set()
                self._forward(data, link, REQUESTS, link.server)
        link.cut()
        self._links.discard(link)

    def _replies(self, link):
        with suppress(OSError):
            while data := link.server.recv(1 << 16):
                if self.delay_next_reply:
                    self.delay_next_reply = False
                    link.asked.clear()
                    link.asked.wait()
                while link.before_reply:
                    link.before_reply.pop()()
                self._forward(data, link, REPLIES, link.client)
        if link.closed != REQUESTS:
            link.cut()

    def _forward(self, data, link, direction, receiver):
        if delay := self.delay:
            self.delayed += 1
            time.sleep(delay)
        if link.closed != direction:
            receiver.sendall(data)


class Link:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.asked = threading.Event()
        self.before_reply = []
        self.closed = None
        for side in (client, server):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def cut(self):
        _end(self.client)
        _end(self.server)

    def half_close(self, direction):
        """Without replies, the client's requests still arrive. Without requests, the client meets only silence."""
        self.closed = direction
        with suppress(OSError):
            (self.server if direction == REQUESTS else self.client).shutdown(socket.SHUT_WR)


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
