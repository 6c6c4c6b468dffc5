"""How fast each engine's stream takes in a backlog."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import events
from benchmarks.bench import Bench
from benchmarks.engines import Deployment, Engine
from benchmarks.figures import Figure
from benchmarks.own import Twintide
from benchmarks.peers.flink import flink
from benchmarks.peers.spark import HandWritten, Tuned
from benchmarks.workload import Workload


def from_kafka(bench: Bench) -> Iterator[Figure]:
    return _beside_all(bench, "Stream, Kafka to HBase", events.signal(bench.size.events))


def second_workload(bench: Bench) -> Iterator[Figure]:
    return _beside_all(bench, "Stream, the wide workload", events.wide(bench.size.events // 4))


def from_files(bench: Bench) -> Iterator[Figure]:
    workload = events.signal(bench.size.events)

    def discarding() -> float:
        with HandWritten(workload, None, discard=True) as deployment:
            return bench.peer.time(deployment.consume)

    # A sink that discards leaves nothing to check, so the same queries first write to HBase.
    consumed(bench.peer, HandWritten, workload, None)
    own = rates(bench, workload, "Twintide", partial(consumed, bench.own, Twintide, workload, None))
    theirs = rates(bench, workload, "hand-written", discarding)
    yield Figure("Stream, files to SQLite", "events/s", own, "hand-written, discarding", theirs, 5)


def consumed(engine: Engine, deploy: Callable[..., Deployment], workload: Workload, topic: str | None) -> float:
    """The seconds that a new deployment takes for all the events."""
    with deploy(workload, topic) as deployment:
        seconds = engine.time(deployment.consume)
        deployment.check(workload)
    return seconds


def _beside_all(bench: Bench, what: str, workload: Workload) -> Iterator[Figure]:
    topic = bench.topic(workload)
    own = rates(bench, workload, "Twintide", partial(consumed, bench.own, Twintide, workload, topic))
    for peer, deploy, must in [("hand-written", HandWritten, 5), ("tuned Spark", Tuned, 2)]:
        theirs = rates(bench, workload, peer, partial(consumed, bench.peer, deploy, workload, topic))
        yield Figure(what, "events/s", own, peer, theirs, must)
    with flink() as run:
        theirs = rates(bench, workload, "Flink", partial(run, workload, topic))
    yield Figure(what, "events/s", own, "Flink", theirs, 2)


def rates(bench: Bench, workload: Workload, label: str, run: Callable[[], float]) -> list[float]:
    count = workload.count()
    return [count / seconds for seconds in bench.size.repeat(label, run)]
