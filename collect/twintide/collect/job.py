"""What every kind of collector works with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from pydantic import SecretStr

from twintide.collect.groups import Group, Sink
from twintide.collect.meter import Meter
from twintide.core.errors import Outage, UsageError
from twintide.core.project.document import fill_variables
from twintide.core.project.folder import PROJECT_FILE
from twintide.core.project.spec import Source
from twintide.core.protocol.patience import Patience


@dataclass(frozen=True)
class Job:
    name: str
    root: Path
    source: Source
    state: Path
    sink: Sink
    meter: Meter
    stop: Event
    once: bool

    def deliver(self, group: Group, origin: str) -> None:
        """Once this returns, the records may be confirmed to where they came from."""
        fitting = group.fitting()
        if count := len(fitting.values):
            self.sink.write(fitting)
            self.meter.deliver(count)
        self.meter.drop("too_large", len(group.values) - count, origin)

    def persist(self, work: Callable[[], None]) -> None:
        """Start the work again after each outage, until it ends or the collector is stopped."""
        patience = Patience(self.stop, 0 if self.once else math.inf)

        def counted_work() -> None:
            try:
                work()
            except Outage:
                self.meter.failures.inc()
                raise

        try:
            patience.call(counted_work)
        except Outage:
            if not self.stop.is_set():
                raise

    def reveal(self, secret: SecretStr, key: str) -> str:
        try:
            return fill_variables(secret.get_secret_value())
        except ValueError as fault:
            raise self.fault(key, str(fault)) from None

    def fault(self, key: str, message: str) -> UsageError:
        return setting_fault(self.name, key, message)


def setting_fault(collector: str, key: str, message: str) -> UsageError:
    return UsageError(f"{PROJECT_FILE}: collectors.{collector}.{key}: {message}")
