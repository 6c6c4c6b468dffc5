"""Clearing up after a test on the stack."""

import getpass
from contextlib import closing

import happybase
import httpx

from twintide.infra.service import LOOPBACK
from twintide.infra.services import hdfs
from twintide.infra.services.hbase import THRIFT_PORT

FILES = f"http://{LOOPBACK}:{hdfs.WEB_PORT}/webhdfs/v1"


def drop_store(project):
    with closing(happybase.Connection(LOOPBACK, THRIFT_PORT, timeout=120_000)) as connection:
        if f"twintide_{project}".encode() in connection.tables():
            connection.delete_table(f"twintide_{project}", disable=True)


def drop_archive(project):
    request = {"op": "DELETE", "recursive": "true", "user.name": getpass.getuser()}
    httpx.delete(f"{FILES}/twintide/{project}", params=request, timeout=60, trust_env=False).raise_for_status()
