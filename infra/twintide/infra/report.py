"""What a submitted job tells whoever submitted it. It travels through the store, which both can reach."""

from twintide.core.model import Model
from twintide.core.state.objects import dump_model, load_model, open_objects
from twintide.core.store.address import Address


class Report(Model):
    status: int | None = None
    """The job's exit status; None from a stream that is committing."""
    output: str = ""
    """What it printed on standard output."""
    messages: str = ""
    """Its last lines of progress."""
    error: str = ""
    """Why it failed."""


def write_report(address: Address, key: str, report: Report) -> None:
    """No manifest names the object, so garbage collection removes it."""
    open_objects(address).store.put({key: dump_model(report)})


def read_report(address: Address, key: str) -> Report | None:
    stored = open_objects(address).store.get([key])
    return load_model(Report, stored[key]) if stored else None
