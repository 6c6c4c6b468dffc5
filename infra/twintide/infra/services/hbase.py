"""Standalone HBase: ZooKeeper, master and region server in one process, and the Thrift1 gateway in another."""

from contextlib import closing
from pathlib import Path

from twintide.infra.service import LOOPBACK, Daemon, Service
from twintide.infra.services.formats import LOG4J, site_xml

THRIFT_PORT = 9090
ZOOKEEPER_PORT = 2181
MASTER_PORT = 16000
REGION_SERVER_PORT = 16020
_SESSION_MS = 30 * 60 * 1000

_OPENED = ("java.io", "java.lang", "java.lang.reflect", "java.nio", "java.util", "java.util.concurrent", "sun.nio.ch")
_EXPORTED = ("jdk.internal.misc", "jdk.internal.ref", "sun.net.dns", "sun.net.util")
JVM = (
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED),
    *(f"--add-exports=java.base/{package}=ALL-UNNAMED" for package in _EXPORTED),
    "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
    "-Dzookeeper.admin.enableServer=false",
)

_LISTENERS = {
    "hbase.zookeeper.quorum": LOOPBACK,
    "hbase.zookeeper.property.clientPortAddress": LOOPBACK,
    "hbase.zookeeper.property.clientPort": ZOOKEEPER_PORT,
    "hbase.master.hostname": "localhost",
    "hbase.master.ipc.address": LOOPBACK,
    "hbase.master.port": MASTER_PORT,
    "hbase.unsafe.regionserver.hostname": "localhost",
    "hbase.regionserver.ipc.address": LOOPBACK,
    "hbase.regionserver.port": REGION_SERVER_PORT,
    "hbase.regionserver.thrift.ipaddress": LOOPBACK,
    "hbase.regionserver.thrift.port": THRIFT_PORT,
    "hbase.master.info.port": -1,
    "hbase.regionserver.info.port": -1,
    "hbase.thrift.info.port": -1,
}
_DURABILITY = {
    # Hadoop's checksummed local file system holds flushed bytes in the process, where a kill loses them.
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "hbase.unsafe.stream.capability.enforce": "false",
    "hbase.wal.provider": "filesystem",
}
_PATIENCE = {
    # HBase aborts when its session expires, and on a busy machine the standalone default of 10 s does.
    "zookeeper.session.timeout": _SESSION_MS,
    "zookeeper.session.timeout.localHBaseCluster": _SESSION_MS,
    "hbase.zookeeper.property.maxSessionTimeout": _SESSION_MS,
    # Writes would otherwise stall whenever compaction falls behind.
    "hbase.hstore.blockingStoreFiles": 200,
}
_PROMPTNESS = {
    # These waits gather work for many servers; with one, they only slow down starting and creating tables.
    "hbase.master.wait.on.regionservers.maxtostart": 1,
    "hbase.assignment.dispatch.wait.msec": 5,
    "hbase.procedure.remote.dispatcher.delay.msec": 5,
    # The gateway polls for a new table at multiples of this pause; more retries keep its overall patience.
    "hbase.client.pause": 10,
    "hbase.client.retries.number": 75,
    # ZooKeeper stops before the region server does, which then spends its retries on saying goodbye.
    "zookeeper.recovery.retry.intervalmill": 50,
}


def _configuration(data: Path) -> dict[str, str]:
    folders = {
        "hbase.rootdir": f"file://{data / 'tables'}",
        "hbase.tmp.dir": data / "tmp",
        "hbase.zookeeper.property.dataDir": data / "zookeeper",
    }
    return {
        "hbase-site.xml": site_xml({**folders, **_LISTENERS, **_DURABILITY, **_PATIENCE, **_PROMPTNESS}),
        "log4j.properties": LOG4J,
    }


def _read_tables() -> object:
    """The master lists the tables, and the region server scans one."""
    import happybase

    with closing(happybase.Connection(LOOPBACK, THRIFT_PORT, timeout=3000)) as connection:
        return connection.tables(), list(connection.table("hbase:namespace").scan(limit=1))


HBASE = Service(
    name="hbase",
    jars="hbase",
    url=f"{LOOPBACK}:{THRIFT_PORT}",
    daemons=(
        Daemon(
            "master",
            (ZOOKEEPER_PORT, MASTER_PORT, REGION_SERVER_PORT),
            ("-Xmx3g", *JVM, "org.apache.hadoop.hbase.master.HMaster", "start"),
        ),
        Daemon("thrift", (THRIFT_PORT,), ("-Xmx1g", *JVM, "org.apache.hadoop.hbase.thrift.ThriftServer", "start")),
    ),
    configuration=_configuration,
    probe=_read_tables,
)
