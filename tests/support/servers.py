"""Clearing up after a test on the stack."""

from contextlib import closing

import happybase

from twintide.infra.service import LOOPBACK
from twintide.infra.services.hbase import THRIFT_PORT


def drop_store(project):
    with closing(happybase.Connection(LOOPBACK, THRIFT_PORT, timeout=120_000)) as connection:
        if f"twintide_{project}".encode() in connection.tables():
            connection.delete_table(f"twintide_{project}", disable=True)
