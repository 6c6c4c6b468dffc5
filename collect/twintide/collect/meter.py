"""What a collector counts."""

import logging
import time
from collections import Counter as Tally

from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from twintide.collect.groups import MOST_RECORD_BYTES
from twintide.core.errors import TwintideError, UsageError, counted
from twintide.core.project.collectors import endpoint

log = logging.getLogger(__name__)
_REPORT_SECONDS = 60
_REASONS = {
    "too_large": f"a record can have {MOST_RECORD_BYTES:,} bytes. Make the sender split it",
    "cut_off": "a connection ended inside a record",
    "not_allowed": "the sender isn't in `allow`",
    "spool_full": "the spool is full. Bring Kafka back, or raise spool_mb",
    "overrun": "datagrams came faster than they were read. Raise net.core.rmem_max, or use TCP",
}


class Meter:
    def __init__(self, collector: str) -> None:
        self._registry = CollectorRegistry()

        def metric[T: (Counter, Gauge)](kind: type[T], name: str, meaning: str, *labels: str) -> T:
            return kind(f"twintide_collector_{name}", meaning, ["collector", *labels], registry=self._registry)

        self._records = metric(Counter, "records", "Records that are in the topic or folder.").labels(collector)
        self._last = metric(Gauge, "last_delivery_seconds", "When records last got there.").labels(collector)
        dropped = metric(Counter, "dropped", "Records or datagrams that were given up.", "reason")
        self._dropped = {reason: dropped.labels(collector, reason) for reason in _REASONS}
        self.refused = metric(Counter, "refused", "Requests and connections that were turned away.").labels(collector)
        self.failures = metric(Counter, "failures", "Times that a server was out of reach.").labels(collector)
        self.spooled = metric(Gauge, "spool_bytes", "What waits on disk.").labels(collector)
        self.stopped = metric(Gauge, "stopped_files", "Files that can't be read.").labels(collector)
        self.active = metric(Gauge, "active", "0 while another copy has the feed.").labels(collector)
        self._delivered = 0
        self._drops: Tally[str] = Tally()
        self._reported: dict[str, float] = {}
        self._faults: dict[str, str] = {}

    def serve(self, address: str) -> None:
        try:
            host, port = endpoint(address)
            start_http_server(port, host, self._registry)
        except ValueError as fault:
            raise UsageError(f"--metrics: {fault}") from None
        except OSError as error:
            raise TwintideError(f"--metrics: {address} can't be used: {error.strerror}. Choose another.") from None

    def deliver(self, count: int) -> None:
        self._delivered += count
        self._records.inc(count)
        self._last.set_to_current_time()

    def drop(self, reason: str, count: int, origin: str) -> None:
        if not count:
            return
        self._dropped[reason].inc(count)
        self._drops[reason] += count
        if time.monotonic() >= self._reported.get(reason, 0):
            self._reported[reason] = time.monotonic() + _REPORT_SECONDS
            log.warning("%s: dropped %s, because %s.", origin, counted(count, "record"), _REASONS[reason])

    def note_stopped(self, faults: dict[str, str]) -> None:
        """Why each file that can't be read was stopped. Each is logged once."""
        for _, fault in faults.items() - self._faults.items():
            log.warning("%s", fault)
        self._faults = dict(faults)
        self.stopped.set(len(faults))

    def require_no_stopped_file(self) -> None:
        if self._faults:
            raise TwintideError(f"{counted(len(self._faults), 'file')} couldn't be read; the others were collected.")

    def summary(self) -> str:
        drops = "".join(f"; dropped {count:,} ({reason})" for reason, count in self._drops.items())
        return f"Collected {counted(self._delivered, 'record')}{drops}."
