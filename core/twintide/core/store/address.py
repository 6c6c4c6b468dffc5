"""A store's address, which is all that a reader or an executor needs."""

from functools import cache
from pathlib import Path

from twintide.core.model import Model
from twintide.core.store.base import Store


class Address(Model):
    project: str
    thrift: tuple[str, ...] = ()
    file: str = ""

    def open(self, patience: float = 0) -> Store:
        """This process's store at the address. It waits out an outage of up to `patience` seconds."""
        return _open(self, patience)


@cache
def _open(address: Address, patience: float) -> Store:
    if address.thrift:
        from twintide.core.store.hbase import HBaseStore

        return HBaseStore(address.thrift, address.project, patience)
    from twintide.core.store.sqlite import SQLiteStore

    return SQLiteStore(Path(address.file))
