"""Checking the Hadoop configuration, and a client under it that gives up soon."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from twintide.core.errors import TwintideError
from twintide.core.project.folder import Project
from twintide.infra.doctor.finding import REQUEST_SECONDS, Checks, Findings, ok, unused
from twintide.infra.hadoop_conf import hadoop_variables, on_stack
from twintide.infra.hadoop_jvm import asking, hadoop_jvm, logged_in
from twintide.infra.java import find_java
from twintide.infra.spark_home import cluster_settings, cluster_spark

_CHECK = "hadoop configuration"
_NAME_IT = "Set spark.hadoop_conf in the profile, or HADOOP_CONF_DIR, to a copy of the cluster's configuration folder."
_HASTE = {
    "ipc.client.connect.timeout": REQUEST_SECONDS * 1000,
    "ipc.client.rpc-timeout.ms": REQUEST_SECONDS * 1000,
    "ipc.client.connect.max.retries": 0,
    "ipc.client.connect.max.retries.on.timeouts": 0,
    "dfs.client.retry.policy.enabled": "false",
    "dfs.client.retry.max.attempts": 1,
    "dfs.client.failover.sleep.base.millis": 50,
    "dfs.client.socket-timeout": REQUEST_SECONDS * 1000,
    "yarn.resourcemanager.connect.max-wait.ms": 0,
    "yarn.client.failover-sleep-base-ms": 50,
}
_TWINS = {
    "dfs.client.failover.max.attempts": r"^dfs\.ha\.namenodes\.",
    "yarn.client.failover-max-attempts": r"^yarn\.resourcemanager\.ha\.rm-ids$",
}
"""The limits on failovers, and the keys that list the servers to fail over between."""


def on_yarn(project: Project) -> bool:
    return project.profile.spark.master == "yarn"


def checks(project: Project) -> Checks:
    if on_yarn(project) or "://" in project.archive:
        return {_CHECK: partial(_configuration, project)}
    return unused(_CHECK, "The profile uses neither HDFS nor YARN.")


def _configuration(project: Project) -> Findings:
    folders = _folders(project)
    yield ok(_CHECK, f"In {' and '.join(map(str, folders))}." if folders else "There is none; Hadoop's defaults apply.")


def _folders(project: Project) -> list[Path]:
    folders = sorted(set(map(Path, hadoop_variables(project).values())))
    files = [file for folder in folders for file in folder.glob("*-site.xml")]
    needed = ["core-site.xml", "yarn-site.xml"] if on_yarn(project) else ["core-site.xml"] * _needs_default(project)
    for name in (name for name in needed if name not in {file.name for file in files}):
        place = f"in {' or '.join(map(str, folders))}" if folders else "to read"
        way_out = "Start the servers with `twintide stack up`." if on_stack(project) else _NAME_IT
        raise TwintideError(f"There is no {name} {place}. {way_out}")
    for file in files:
        try:
            ElementTree.parse(file)
        except ElementTree.ParseError as error:
            raise TwintideError(f"{file}: {error}. Copy it from the cluster again.") from error
    return folders


def _needs_default(project: Project) -> bool:
    """Whether the archive's URL leaves the NameNode to the configuration."""
    return project.archive.startswith("hdfs:///") and "spark.hadoop.fs.defaultFS" not in cluster_settings(project)


@contextmanager
def hasty_client(project: Project, service: str) -> Iterator[tuple[Any, Any]]:
    """A JVM, and the cluster's configuration in it. A request goes round the servers that could answer it once."""
    find_java()
    _folders(project)
    with hadoop_jvm(cluster_spark(project).variables | hadoop_variables(project)) as jvm, asking(project, service):
        conf = logged_in(jvm, cluster_settings(project))
        failovers = {
            limit: max((servers.count(",") + 1 for servers in conf.getValByRegex(keys).values()), default=1)
            for limit, keys in _TWINS.items()
        }
        for key, value in (_HASTE | failovers).items():
            conf.set(key, str(value))
        yield jvm, conf


def client_version(jvm: Any) -> str:
    """Hadoop's servers don't tell a client theirs."""
    return f"client {jvm.org.apache.hadoop.util.VersionInfo.getVersion()}"


def nearest_folder(files: Any, path: Any) -> Any:
    """The path, or the part of it that exists: where a job would first have to write."""
    while not files.exists(path) and path.getParent():
        path = path.getParent()
    return path
