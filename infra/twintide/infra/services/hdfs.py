"""HDFS: a NameNode and one DataNode."""

from pathlib import Path
from typing import Any

from twintide.infra.service import LOOPBACK, Daemon, Service
from twintide.infra.services.formats import LOG4J, site_xml

PORT = 8020
WEB_PORT = 9870
_DATANODE_PORTS = {"address": 9866, "ipc.address": 9867, "http.address": 9864}
NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
URL = f"hdfs://{LOOPBACK}:{PORT}"
CORE_SITE = {"fs.defaultFS": URL}
# Hadoop's own defaults would win over a `dfs` key in core-site.xml.
HDFS_SITE = {"dfs.replication": 1}


def web_json(url: str) -> Any:
    import httpx

    return httpx.get(url, timeout=3, trust_env=False).raise_for_status().json()


def _configuration(data: Path) -> dict[str, str]:
    settings = {
        **HDFS_SITE,
        "dfs.namenode.http-address": f"{LOOPBACK}:{WEB_PORT}",
        **{f"dfs.datanode.{key}": f"{LOOPBACK}:{port}" for key, port in _DATANODE_PORTS.items()},
        "dfs.datanode.hostname": "localhost",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        # Nothing here has a login, so a web page must not be able to write through the browser.
        "dfs.webhdfs.rest-csrf.enabled": "true",
        "dfs.namenode.safemode.extension": 0,
        "dfs.heartbeat.interval": "1s",
    }
    core = {**CORE_SITE, "hadoop.tmp.dir": data}
    return {"core-site.xml": site_xml(core), "hdfs-site.xml": site_xml(settings), "log4j.properties": LOG4J}


def _require_writable() -> None:
    (state,) = web_json(f"http://{LOOPBACK}:{WEB_PORT}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState")["beans"]
    if state["FSState"] != "Operational" or not state["NumLiveDataNodes"]:
        raise ConnectionError("HDFS can't take writes yet.")


HDFS = Service(
    name="hdfs",
    jars="hadoop",
    url=URL,
    daemons=(
        Daemon("namenode", (PORT, WEB_PORT), ("-Xmx512m", NAMENODE)),
        Daemon(
            "datanode", tuple(_DATANODE_PORTS.values()), ("-Xmx512m", "org.apache.hadoop.hdfs.server.datanode.DataNode")
        ),
    ),
    configuration=_configuration,
    probe=_require_writable,
    setup=(NAMENODE, "-format", "-force", "-nonInteractive"),
)
