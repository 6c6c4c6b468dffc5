"""The faults. Each does its harm, takes it away again, and returns how many things it hit."""

import shutil
import time
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple

from tests.chaos.jobs import DISPLACED
from tests.chaos.processes import Process, Stuck, frozen, kill, until
from tests.support.relay import REPLIES, REQUESTS, Link

_SWAP = b"checkAndPut"
_PAST_TIME_OUT_SECONDS = 4


class Turn:
    """One fault's means. Recovery is timed from `healed`, which a fault sets if that isn't when it returns."""

    def __init__(self, run, draw, seconds):
        self.run, self.servers, self.jobs, self.draw, self.seconds = run, run.servers, run.jobs, draw, seconds
        self.healed = self.fresh = None

    def last(self):
        time.sleep(self.seconds)

    def recover(self):
        """Wait until all readers have a record that is sent from now on."""
        if not self.fresh:
            self.healed = self.healed or time.time()
            self.run.await_fresh()
            self.fresh = time.time()


def _driver(turn):
    return turn.jobs.stream.driver()


def _executor(turn):
    return until(turn.jobs.stream.executors, "an executor")


def _workers(turn):
    return turn.run.until(turn.jobs.stream.busy_workers, "a Python worker to work")


def _batch_workers(turn):
    return turn.run.until(lambda: _batch(turn).busy_workers(), "a batch run's Python worker to work")


def _batch(turn):
    return turn.run.until(turn.jobs.recomputing, "a batch run to recompute")


def _server(name, turn):
    return [Process.of(turn.servers.pid(name))]


def _freeze(find, turn):
    with frozen(find(turn)) as hit:
        turn.last()
    return hit


def _kill(find, turn):
    """Nothing is restarted: the job must replace these by itself."""
    return kill(find(turn))


def _kill_job(turn, job):
    """Its Python process, its JVM, or both. What is left must end by itself."""
    job.doomed, (python, *jvm) = True, job.driver()
    job.family()
    hit = kill(turn.draw.choice([[python], jvm, [python, *jvm]]))
    turn.healed = time.time()
    until(lambda: job.status is not None, "a job to end with its JVM")
    return hit


def _kill_driver(turn):
    hit = _kill_job(turn, turn.jobs.stream)
    turn.jobs.start_stream()
    return hit


def _kill_server(name, turn):
    hit = kill(_server(name, turn))
    turn.last()
    turn.healed = time.time()
    _restart(name, turn)
    turn.recover()
    turn.servers.await_answers(name)
    return hit


def _restart(name, turn):
    # A killed JVM's threads hold its ports and its lock for a moment.
    until(lambda: not turn.servers.pid(name), f"{name} to let go")
    turn.servers.start(name)


@contextmanager
def _watching_swaps(turn, watch):
    """Call `watch(gateway, link)` before each check-and-put."""

    def on_request(gateway, link, data):
        if _SWAP in data[:64]:
            watch(gateway, link)

    usual = {relay: relay.on_request for relay in turn.servers.gateways.values()}
    for gateway, relay in turn.servers.gateways.items():
        relay.on_request = partial(on_request, gateway)
    try:
        yield
    finally:
        for relay, hook in usual.items():
            relay.on_request = hook


def _gateway_in_use(turn):
    used = []
    with _watching_swaps(turn, lambda gateway, _: used.append(gateway)):
        turn.run.until(lambda: len(used) >= 3, "swaps")
    return max(used, key=used.count)


def _kill_gateway(turn):
    """It stays down until the other has taken over."""
    hit = kill(_server(name := _gateway_in_use(turn), turn))
    turn.recover()
    _restart(name, turn)
    turn.servers.await_answers(name)
    return hit


def _freeze_gateway(turn):
    with frozen(_server(_gateway_in_use(turn), turn)) as hit:
        turn.recover()
    return hit


def _thrift(turn):
    return list(turn.servers.gateways.values())


def _kafka(turn):
    return [turn.servers.kafka]


def _cut(find, turn):
    for relay in find(turn):
        relay.refusing = True
    hit = sum(relay.cut() for relay in find(turn))
    turn.last()
    for relay in find(turn):
        relay.refusing = False
    return hit


def _delay(find, turn):
    delay = turn.draw.choice([0.3, 1, 2])
    for relay in find(turn):
        relay.delay, relay.delayed = delay, 0
    turn.last()
    for relay in find(turn):
        relay.delay = 0
    return sum(relay.delayed for relay in find(turn))


def _half_close(find, turn):
    """These connections never work again."""
    direction = turn.draw.choice([REQUESTS, REPLIES])
    return sum(relay.half_close(direction) for relay in find(turn))


def _spoil_swaps(spoil, turn):
    """Only every third swap is spoilt, so that these aren't all retries of one."""
    swaps, spoilt = count(), []

    def watch(_, link):
        if len(spoilt) < 3 and next(swaps) % 3 == 0:
            spoil(link, spoilt)

    with _watching_swaps(turn, watch):
        turn.run.until(lambda: len(spoilt) >= 3, "swaps")
    return len(spoilt)


def _at_reply(harm, link, spoilt):
    link.before_reply.append(lambda: (spoilt.append(link), harm(link)))


def _hold(_):
    time.sleep(_PAST_TIME_OUT_SECONDS)


def _delay_swap(link, spoilt):
    """Once it is the request that is held, which then lands after its sender has given it up."""
    if len(spoilt) == 1:
        spoilt.append(link)
        _hold(link)
    else:
        _at_reply(_hold, link, spoilt)


def _second_stream(turn):
    """The older one must stop, and say why."""
    older = turn.jobs.stream
    older.doomed = True
    turn.jobs.start_stream()
    turn.run.until(lambda: older.status is not None or older.said(DISPLACED), "the older stream to stop")
    turn.recover()
    until(lambda: older.status is not None, "the older stream to end")
    if older.status != 1 or not older.said(DISPLACED):
        raise Stuck(f"{older.log.name} ended with status {older.status}, and not because it was displaced.")
    return 1


def _second_batch(turn):
    """The first is held until the second has met its pin, or has published in its place."""
    with frozen(_batch(turn).driver()) as hit:
        second = turn.jobs.start_batch()
        turn.run.until(lambda: second.said("Waiting for another") or second.said("Published"), "the second batch run")
    return hit


def _delete_checkpoint(turn):
    found = list(turn.jobs.scratch.glob("twintide-checkpoint-*"))
    for folder in found:
        shutil.rmtree(folder, ignore_errors=True)
    return len(found)


def _fail_archive(turn):
    """The archive is over its quota until a seal has failed for that."""

    def quota(names):
        turn.servers.webhdfs("PUT", f"/twintide/{turn.run.project}", "SETQUOTA", namespacequota=names)

    def failures():
        return turn.jobs.stream.said("QuotaExceeded") - before

    before = turn.jobs.stream.said("QuotaExceeded")
    turn.servers.webhdfs("PUT", f"/twintide/{turn.run.project}", "MKDIRS")
    quota(1)
    turn.last()
    turn.run.until(failures, "a seal to fail")
    quota(-1)
    return failures()


class Fault(NamedTuple):
    strike: object
    awaits: str | None = None
    """The chore that shows recovery, where the stream's answers stay fresh anyway."""


_SERVERS = {"broker": ("broker", None), "hbase": ("master", None), "datanode": ("datanode", "seals")}
FAULTS = {
    "kill-driver": Fault(_kill_driver),
    "freeze-driver": Fault(partial(_freeze, _driver)),
    "kill-executor": Fault(partial(_kill, _executor)),
    "freeze-executor": Fault(partial(_freeze, _executor)),
    "kill-worker": Fault(partial(_kill, _workers)),
    "freeze-worker": Fault(partial(_freeze, _workers)),
    "kill-batch": Fault(lambda turn: _kill_job(turn, _batch(turn)), "publications"),
    "kill-batch-worker": Fault(partial(_kill, _batch_workers), "publications"),
    "freeze-batch": Fault(partial(_freeze, lambda turn: _batch(turn).driver()), "publications"),
    **{
        f"{verb}-{name}": Fault(strike, awaits)
        for name, (daemon, awaits) in _SERVERS.items()
        for verb, strike in [
            ("kill", partial(_kill_server, daemon)),
            ("freeze", partial(_freeze, partial(_server, daemon))),
        ]
    },
    "kill-thrift": Fault(_kill_gateway),
    "freeze-thrift": Fault(_freeze_gateway),
    **{
        f"{verb}-{name}": Fault(partial(harm, find))
        for name, find in [("thrift", _thrift), ("kafka", _kafka)]
        for verb, harm in [("cut", _cut), ("delay", _delay), ("half-close", _half_close)]
    },
    "cut-swap": Fault(partial(_spoil_swaps, partial(_at_reply, Link.cut))),
    "delay-swap": Fault(partial(_spoil_swaps, _delay_swap)),
    "half-close-swap": Fault(partial(_spoil_swaps, partial(_at_reply, lambda link: link.half_close(REPLIES)))),
    "second-stream": Fault(_second_stream),
    "second-batch": Fault(_second_batch, "publications"),
    "delete-checkpoint": Fault(_delete_checkpoint),
    "fail-archive": Fault(_fail_archive, "seals"),
}
