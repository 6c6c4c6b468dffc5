"""The chores that keep the state small and safe, and the threads that jobs do them in."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from twintide.core.cluster import Cluster
from twintide.core.errors import TwintideError
from twintide.core.protocol.swap import Conflict
from twintide.core.state.objects import Missing, Objects

log = logging.getLogger(__name__)
Chore = Callable[[Objects, Cluster], bool]


def finish(chore: Chore, objects: Objects, cluster: Cluster) -> None:
    """Repeat a chore until nothing is left to do, or another process turns out to be doing it."""
    try:
        while chore(objects, cluster):
            pass
    except (Conflict, Missing) as conflict:
        log.debug("%s", conflict)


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
