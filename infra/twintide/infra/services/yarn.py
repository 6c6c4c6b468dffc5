"""YARN: a ResourceManager and one NodeManager."""

from pathlib import Path

from twintide.infra.service import LOOPBACK, Daemon, Service
from twintide.infra.services import hdfs
from twintide.infra.services.formats import LOG4J, site_xml

WEB_PORT = 8088
_MANAGER_PORTS = (8030, 8031, 8032, 8033, WEB_PORT)
_NODE_PORTS = {"address": 8041, "localizer.address": 8040, "webapp.address": 8042}
_JVM = ("-Xmx512m", "--add-opens=java.base/java.lang=ALL-UNNAMED")
_SERVERS = "org.apache.hadoop.yarn.server"
URL = f"http://{LOOPBACK}:{WEB_PORT}"

_SCHEDULER = {
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    # By default, application masters get a tenth of the node, and a second job would wait for ever.
    # With all of it, many jobs at once would leave no room for any executor.
    "yarn.scheduler.capacity.maximum-am-resource-percent": 0.4,
}


def _configuration(data: Path) -> dict[str, str]:
    """The folder also serves as a client's HADOOP_CONF_DIR."""
    settings = {
        "yarn.resourcemanager.hostname": LOOPBACK,
        "yarn.nodemanager.hostname": LOOPBACK,
        **{f"yarn.nodemanager.{key}": f"{LOOPBACK}:{port}" for key, port in _NODE_PORTS.items()},
        # Nothing here has a login, so a web page must not be able to run commands through the browser.
        "yarn.webapp.enable-rest-app-submissions": "false",
        "yarn.nodemanager.local-dirs": data / "local",
        "yarn.nodemanager.log-dirs": data / "logs",
        # Room for three jobs at their peaks. YARN only counts this memory; it reserves none.
        "yarn.nodemanager.resource.memory-mb": 18 << 10,
        "yarn.nodemanager.resource.cpu-vcores": 8,
        "yarn.scheduler.minimum-allocation-mb": 128,
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 250,
        "yarn.resourcemanager.connect.retry-interval.ms": 1000,
    }
    return {
        "core-site.xml": site_xml(hdfs.CORE_SITE),
        "hdfs-site.xml": site_xml(hdfs.HDFS_SITE),
        "yarn-site.xml": site_xml(settings),
        "capacity-scheduler.xml": site_xml(_SCHEDULER),
        "log4j.properties": LOG4J,
    }


def _require_node() -> None:
    if not hdfs.web_json(f"{URL}/ws/v1/cluster/metrics")["clusterMetrics"]["activeNodes"]:
        raise ConnectionError("YARN has no node yet.")


YARN = Service(
    name="yarn",
    jars="hadoop",
    url=URL,
    daemons=(
        Daemon("resourcemanager", _MANAGER_PORTS, (*_JVM, f"{_SERVERS}.resourcemanager.ResourceManager")),
        Daemon("nodemanager", tuple(_NODE_PORTS.values()), (*_JVM, f"{_SERVERS}.nodemanager.NodeManager")),
    ),
    configuration=_configuration,
    probe=_require_node,
)
