"""How fast each engine's stream takes in a backlog."""

from collections.abc import Callable, Iterator, Mapping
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
    runs = {"Twintide": partial(consumed, bench.own, Twintide, workload, None), "hand-written": discarding}
    own, theirs = _rates(bench, workload, runs).values()
    yield Figure("Stream, files to SQLite", "events/s", own, "hand-written, discarding", theirs, 5)


def consumed(engine: Engine, deploy: Callable[..., Deployment], workload: Workload, topic: str | None) -> float:
    """The seconds that a new deployment takes for all the events."""
    with deploy(workload, topic) as deployment:
        seconds = engine.time(deployment.consume)
        deployment.check(workload)
    return seconds


def _beside_all(bench: Bench, what: str, workload: Workload) -> Iterator[Figure]:
    topic = bench.topic(workload)
    with flink() as run_flink:
        engines: dict[str, Callable[[Workload, str], float]] = {
            "Twintide": partial(consumed, bench.own, Twintide),
            "hand-written": partial(consumed, bench.peer, HandWritten),
            "tuned Spark": partial(consumed, bench.peer, Tuned),
            "Flink": run_flink,
        }
        rates = _rates(bench, workload, {name: partial(run, workload, topic) for name, run in engines.items()})
    for peer, must in {"hand-written": 5, "tuned Spark": 2, "Flink": 2}.items():
        yield Figure(what, "events/s", rates["Twintide"], peer, rates[peer], must)


def _rates(bench: Bench, workload: Workload, runs: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    count = workload.count()
    return {name: [count / seconds for seconds in times] for name, times in bench.size.repeat(runs).items()}
