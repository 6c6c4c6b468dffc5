"""What all measures share."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache

from benchmarks import own
from benchmarks.engines import Engine
from benchmarks.figures import Size
from benchmarks.peers import spark
from benchmarks.topics import new_topic
from benchmarks.workload import Workload


@dataclass(frozen=True)
class Bench:
    size: Size
    own: Engine
    peer: Engine
    topic: Callable[[Workload], str]
    """A topic that holds all of a workload's events. Nothing may be added to it."""


@contextmanager
def open_bench(size: Size) -> Iterator[Bench]:
    with ExitStack() as stack:
        engines = [stack.enter_context(closing(Engine(session))) for session in (own.session, spark.session)]
        yield Bench(size, *engines, cache(lambda workload: stack.enter_context(new_topic(workload.lines()))))
