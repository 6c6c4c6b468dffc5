"""Trying again. Any work can be: it starts from the manifest, and what a failed try wrote is only garbage."""

import logging
import time
from collections.abc import Callable
from threading import Event

from twintide.core.errors import Mishap, Outage, TwintideError
from twintide.core.protocol.pin import PinLost
from twintide.core.protocol.swap import Conflict
from twintide.core.state.objects import Missing

log = logging.getLogger(__name__)
OUTAGE_SECONDS = 300
_LONGEST_PAUSE_SECONDS = 4
_LONGEST_WAIT_SECONDS = 120
"""A try that took longer did work as well, and that time isn't held against the outage."""


class Patience:
    """How much more a job will put up with. Setting `stop` ends it."""

    def __init__(self, stop: Event | None = None, seconds: float = OUTAGE_SECONDS, mishaps: int = 3) -> None:
        self.seconds, self._most_mishaps = seconds, mishaps
        self._stop = stop or Event()
        self.restore()

    def restore(self) -> None:
        """Call this on progress."""
        self._tries = self._mishaps = 0
        self._waited = 0.0
        self._failed_at: float | None = None
        self._reported = ""

    def pause(self, error: TwintideError) -> None:
        """Return when it is time for another try. If there is no point in one, raise the error."""
        now = time.monotonic()
        if isinstance(error, Outage):
            self._waited += min(now - (self._failed_at or now), _LONGEST_WAIT_SECONDS)
            hopeful = self._waited < self.seconds
        else:
            self._mishaps += 1
            hopeful = isinstance(error, Mishap | Conflict | Missing | PinLost) and self._mishaps <= self._most_mishaps
        if not hopeful or self._stop.is_set():
            raise error
        if str(error) != self._reported:
            log.warning("Trying again after this: %s", error)
        self._failed_at, self._reported, self._tries = now, str(error), self._tries + 1
        if self._stop.wait(min(self._tries / 2, _LONGEST_PAUSE_SECONDS)):
            raise error

    def call[T](self, work: Callable[[], T]) -> T:
        while True:
            try:
                result = work()
            except TwintideError as error:
                self.pause(error)
            else:
                self.restore()
                return result
