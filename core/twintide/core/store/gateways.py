"""HBase's Thrift gateways: connections to them, time-outs, and failing over from one to another."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import happybase
from Hbase_thrift import AlreadyExists, Mutation
from Hbase_thrift import IOError as ServerError
from thriftpy2.thrift import TApplicationException, TException

from twintide.core.errors import Outage, TwintideError

__all__ = ["DENIED", "AlreadyExists", "Connection", "Gateways", "Mutation", "ServerError", "message_of"]


DENIED = "AccessDeniedException"
_NO_TABLE = "TableNotFoundException"
_REFUSALS = {
    DENIED: "Have an administrator run what `twintide ddl --user NAME` prints, with the Thrift server's user as NAME.",
    "NoSuchColumnFamilyException": "Give the table the families that `twintide ddl` prints.",
    _NO_TABLE: "Restore the table.",
}
"""What waiting doesn't cure, and what does."""
_FIRST_SILENCE_SECONDS, _LONGEST_SILENCE_SECONDS = 3, 30


class Connection(happybase.Connection):  # type: ignore[misc]
    def __init__(self, server: str, timeout: float) -> None:
        self.owner = os.getpid()
        host, _, port = server.rpartition(":")
        super().__init__(host, int(port), timeout=int(timeout * 1000))

    def __del__(self) -> None:
        """Only let go of the socket. happybase would shut it down, in a forked child for the parent too."""


class Gateways:
    """Requests go to the gateway that answered last.

    A frozen gateway looks just like a slow HBase. So each gets only a few seconds of silence before the next is
    asked, and twice as long in every further round.
    """

    def __init__(self, servers: Sequence[str], table: str, timeout: float) -> None:
        self._servers, self._table, self._timeout = list(servers), table, timeout
        self._first = 0
        self._idle: dict[str, list[Connection]] = {server: [] for server in servers}

    def call[T](self, request: Callable[[Connection], T], patience: float, *, making: bool = False) -> T:
        """Make a request that is safe to repeat. One that is `making` the table is slow, and may not find it yet."""
        started, first = time.monotonic(), self._first
        silence: float = _LONGEST_SILENCE_SECONDS if making else _FIRST_SILENCE_SECONDS
        pause = 0.0
        while True:
            errors = []
            for number in (*range(first, len(self._servers)), *range(first)):
                try:
                    answer = self._ask(self._servers[number], request, silence)
                except (TException, OSError) as error:
                    errors.append(error)
                    if not isinstance(failure := self._failure(error), Outage) and not (
                        making and _NO_TABLE in message_of(error)
                    ):
                        raise failure from error
                else:
                    if number != first:
                        self._first = number
                    return answer
            silent = any(isinstance(error, TimeoutError) for error in errors)
            if (left := max(patience, self._timeout * silent) - (time.monotonic() - started)) <= 0:
                # What HBase itself said tells more than a gateway that is down.
                telling = max(errors, key=lambda error: isinstance(error, ServerError))
                raise self._failure(telling) from telling
            if silent:
                silence = min(2 * silence, _LONGEST_SILENCE_SECONDS, max(1, round(left / len(self._servers))))
            else:
                time.sleep(pause := min(pause + 0.05, 1))

    def _ask[T](self, server: str, request: Callable[[Connection], T], silence: float) -> T:
        idle, usual = self._idle[server], silence == _FIRST_SILENCE_SECONDS
        kept = _take(idle) if usual else None
        connection = kept or Connection(server, silence)
        try:
            answer = request(connection)
        except (TException, OSError) as error:
            # After a time-out, the late reply would be taken for the answer to the next request.
            connection.close()
            idle.clear()
            if not kept or isinstance(error, TimeoutError | ServerError):
                raise
            # Gateways close idle connections, which says nothing about a new one.
            return self._ask(server, request, silence)
        if usual:
            idle.append(connection)
        return answer

    def _failure(self, error: Exception) -> TwintideError:
        servers, message = ", ".join(self._servers), message_of(error)
        if isinstance(error, ServerError):
            reason = re.sub(r"^(?:[\w.$]+Exception: )+", "", message.partition("\n")[0]).partition(" in region ")[0]
            refusal = f"HBase at {servers} refused a request on {self._table}: {reason.rstrip('. ')}."
            if cure := next((cure for name, cure in _REFUSALS.items() if name in message), None):
                return TwintideError(f"{refusal} {cure}")
            return Outage(f"{refusal} Check the table, the master and the region servers in HBase.")
        if isinstance(error, TApplicationException) and error.type == TApplicationException.UNKNOWN_METHOD:
            return TwintideError(
                f"{servers} serves another interface than HBase's Thrift1, such as Thrift2. "
                "Run `hbase thrift start`, and give its address as hbase.thrift in the profile."
            )
        if isinstance(error, TimeoutError):
            return Outage(
                f"HBase's Thrift server at {servers} took a request, and didn't answer in time. "
                "Check it, and behind it ZooKeeper, the master and the region servers."
            )
        return Outage(
            f"HBase's Thrift server doesn't answer at {servers}. "
            "Start it with `twintide stack up`, or correct hbase.thrift in the profile."
        )


def message_of(error: Exception) -> str:
    text = getattr(error, "message", None) or error
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)


def _take(idle: list[Connection]) -> Connection | None:
    with suppress(IndexError):
        while (connection := idle.pop()).owner != os.getpid():
            pass
        return connection
    return None
