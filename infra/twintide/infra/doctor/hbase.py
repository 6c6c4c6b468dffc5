"""Checking HBase: each Thrift gateway by itself, and the project's table through it."""

import socket
from contextlib import suppress
from functools import partial

from twintide.core.errors import TwintideError, counted
from twintide.core.project.folder import Project
from twintide.infra.doctor.finding import REQUEST_SECONDS, Checks, Finding, Findings, failed, ok, unused, warning

# Every Thrift server answers a call of a method that it lacks, and names the method. The line ends make a web
# server answer too.
_METHOD = b"doctor\r\n\r\n"
_BINARY = b"\x80\x01\x00\x01" + len(_METHOD).to_bytes(4) + _METHOD + bytes(5)
_COMPACT = b"\x82\x21\x00" + len(_METHOD).to_bytes(1) + _METHOD + bytes(1)
_OTHER_DIALECTS = {
    "the framed transport": len(_BINARY).to_bytes(4) + _BINARY,
    "the compact protocol": _COMPACT,
    "the framed transport and the compact protocol": len(_COMPACT).to_bytes(4) + _COMPACT,
}
_PLAIN_GATEWAY = (
    "Give a gateway started by `hbase thrift start -threadpool` as hbase.thrift in the profile, with "
    "hbase.regionserver.thrift.framed, .compact and .http false and no hbase.thrift.security.qop."
)
_NO_MANIFEST = b"no manifest has this value"


def checks(project: Project) -> Checks:
    if hbase := project.profile.hbase:
        return {f"hbase {server}": partial(_gateway, project, server) for server in hbase.thrift}
    return unused("hbase", "The profile keeps its store in SQLite.")


def _gateway(project: Project, server: str) -> Findings:
    from twintide.core.store.hbase import HBaseStore

    _require_plain_thrift(server)
    store = HBaseStore([server], project.spec.name, timeout=REQUEST_SECONDS)
    table = f"hbase {server} table"
    try:
        if exists := store.exists():
            # HBase checks the right to write before it compares, so this needs that right and writes nothing.
            store.swap_manifest(_NO_MANIFEST, _NO_MANIFEST)
            finding = _settings(table, store.table, store.lifetimes())
    except TwintideError as error:
        if isinstance(error.__cause__, TimeoutError):
            raise TwintideError(
                "The gateway answers, but HBase behind it doesn't. Check ZooKeeper, the master and the region servers."
            ) from error
        raise
    yield ok(f"hbase {server}", "The gateway reaches HBase.", "Thrift1")
    if exists:
        yield finding
    elif project.built_in:
        yield ok(table, f"{store.table} doesn't exist yet. The first job makes it.")
    else:
        yield warning(
            table,
            f"{store.table} doesn't exist yet. The first job makes it with one region, if it may. "
            "Otherwise, have an administrator run what `twintide ddl` prints.",
        )


def _settings(check: str, table: str, lifetimes: dict[str, int] | None) -> Finding:
    for family, seconds in (lifetimes or {}).items():
        return failed(
            check,
            f"Cells in the family {family} expire after {counted(seconds, 'second')}, though views still need them. "
            f"In the HBase shell, run: alter '{table}', {{NAME => '{family}', TTL => 'FOREVER'}}",
        )
    unseen = " Only its administrator can see whether a TTL is set; there must be none." * (lifetimes is None)
    return ok(check, f"{table} has its families, and can be read and written.{unseen}")


def _require_plain_thrift(server: str) -> None:
    try:
        reply = _reply(server, _BINARY)
        if reply.startswith(b"HTTP/"):
            raise TwintideError(f"{server} is a web server, or Thrift over HTTP. {_PLAIN_GATEWAY}")
        if reply.startswith(_BINARY[:2]):
            return
        dialect = next((name for name, call in _OTHER_DIALECTS.items() if _METHOD in _reply(server, call)), None)
    except OSError as error:
        raise TwintideError(
            f"Nothing answers at {server} ({error.strerror or error}). "
            "Start HBase's Thrift server there, or correct hbase.thrift in the profile."
        ) from error
    fault = f"speaks Thrift with {dialect}" if dialect else "isn't a Thrift server, or wants Kerberos"
    raise TwintideError(f"{server} {fault}. {_PLAIN_GATEWAY}")


def _reply(server: str, call: bytes) -> bytes:
    """Empty if the server hangs up, as it does on a dialect that isn't its own."""
    host, _, port = server.rpartition(":")
    with socket.create_connection((host, int(port)), timeout=REQUEST_SECONDS) as connection, suppress(ConnectionError):
        connection.sendall(call)
        return connection.recv(4096)
    return b""
