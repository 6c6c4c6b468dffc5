"""The threads in which jobs renew their leases and do their chores."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from twintide.core.errors import TwintideError
from twintide.core.protocol.swap import Conflict

log = logging.getLogger(__name__)


@contextmanager
def every(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    """Repeat an action in the background. A failure is logged, and the next turn tries again."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            try:
                action()
            except Conflict as conflict:
                log.debug("%s", conflict)
            except Exception as error:
                log.warning("%s", error, exc_info=not isinstance(error, TwintideError))

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
