"""The chores that keep the state small and safe."""

import logging
from collections.abc import Callable
from functools import partial

from twintide.core.cluster import Cluster
from twintide.core.protocol.collect import collect
from twintide.core.protocol.fold import fold
from twintide.core.protocol.retain import retain
from twintide.core.protocol.seal import seal
from twintide.core.protocol.swap import Conflict
from twintide.core.state.objects import Missing, Objects

log = logging.getLogger(__name__)
Chore = Callable[[Objects, Cluster], bool]


def catch_up(objects: Objects, cluster: Cluster, *, briefly: bool = False) -> None:
    """Do all that is due; `briefly` leaves out what can take long and can wait."""
    chores: list[Chore] = [seal, partial(fold, busy=True), collect] if briefly else [seal, retain, fold, collect]
    for chore in chores:
        finish(chore, objects, cluster)


def finish(chore: Chore, objects: Objects, cluster: Cluster) -> None:
    """Repeat a chore until nothing is left to do, or another process turns out to be doing it."""
    try:
        while chore(objects, cluster):
            pass
    except (Conflict, Missing) as conflict:
        log.debug("%s", conflict)
