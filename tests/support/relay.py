"""A TCP relay on loopback that a test puts in front of its own server, to lose replies and connections."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.delay_next_reply = False
        """The next reply is kept back until its client sends another request."""
        self.drop_reply_to = None
        """The connection is cut when the server answers the next request that has these bytes."""
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._sockets:
            _end(self._sockets.pop())

    def close(self):
        _end(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                asked, doomed = threading.Event(), threading.Event()
                for pump in (self._requests, self._replies):
                    threading.Thread(target=pump, args=(client, server, asked, doomed), daemon=True).start()

    def _requests(self, client, server, asked, doomed):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                if self.drop_reply_to and self.drop_reply_to in data:
                    self.drop_reply_to = None
                    doomed.set()
                asked.set()
                server.sendall(data)
        _end(server)

    def _replies(self, client, server, asked, doomed):
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and not doomed.is_set():
                if self.delay_next_reply:
                    self.delay_next_reply = False
                    asked.clear()
                    asked.wait()
                client.sendall(data)
        _end(client)


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
