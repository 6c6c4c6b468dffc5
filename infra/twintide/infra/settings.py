"""Spark's settings for Twintide's jobs. Each layer overrides the one before: sizes, the cluster's, ours, the user's."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from twintide.core.project.folder import Project
from twintide.infra.bundle import link
from twintide.infra.environment import PYTHON
from twintide.infra.hadoop_conf import on_stack
from twintide.infra.service import LOOPBACK

Settings = Mapping[str, str]

_TUNING = {
    "spark.scheduler.mode": "FAIR",
    "spark.log.level": "WARN",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    # A class loader for each query would make the JVM generate and compile the same code again.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.execution.arrow.maxBytesPerBatch": "16m",
    # Tasks compress what they shuffle.
    "spark.shuffle.compress": "false",
    "spark.buffer.size": str(1 << 20),
    # Memory that a worker frees and takes again would otherwise be faulted in anew for each table.
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    # With one allocator for all, what Arrow frees DuckDB can use.
    "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",
    "spark.sql.files.maxPartitionBytes": "32m",
    "spark.sql.files.openCostInBytes": "256k",
    "spark.sql.streaming.pollingDelay": "20ms",
    "spark.sql.streaming.minBatchesToRetain": "5",
    "spark.sql.streaming.ui.enabled": "false",
    "spark.sql.ui.retainedExecutions": "10",
    "spark.ui.retainedJobs": "50",
    "spark.ui.retainedStages": "50",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
}
_LOCAL = {
    "spark.driver.host": LOOPBACK,
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.driver.bindAddress": LOOPBACK,
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC -XX:NewSize=512m",
}
_YARN = {
    "spark.pyspark.python": PYTHON,
    "spark.scheduler.minRegisteredResourcesRatio": "1.0",
    "spark.yarn.submit.waitAppCompletion": "true",
    # The driver waits out an outage of the store before it starts Spark.
    "spark.yarn.am.waitTime": "300s",
}
_ONE_ATTEMPT = {"spark.yarn.maxAppAttempts": "1"}
_ENDLESS = {
    # Spark gives up at an attempt's number, however old the failures are. With both of its limits out of reach,
    # the ResourceManager decides: it applies its own limit, to the failures within the interval.
    "spark.yarn.maxAppAttempts": "1000000",
    "spark.hadoop.yarn.resourcemanager.am.max-attempts": "1000000",
    "spark.yarn.am.attemptFailuresValidityInterval": "10m",
    "spark.executor.failuresValidityInterval": "1h",
}
_SIZES = {
    "spark.driver.memory": "2g",
    "spark.driver.memoryOverhead": "1536m",
    "spark.executor.instances": "2",
    "spark.executor.cores": "2",
    "spark.executor.memory": "2g",
}
_STACK = {
    "spark.driver.memory": "1g",
    "spark.driver.memoryOverhead": "1g",
    "spark.executor.instances": "1",
    "spark.executor.memory": "1g",
    "spark.yarn.populateHadoopClasspath": "false",
    # Executors inherit this. Given to them as well, it would be appended to itself.
    "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": LOOPBACK,
}
_LOG4J = Path(__file__).with_name("log4j")
_SHIPPED_LOG4J = f"{link('code')}/twintide/infra/{_LOG4J.name}"
_WORKER_MB, _JVM_OVERHEAD_MB = 1024, 384


def application_name(project: Project, job: str) -> str:
    return f"twintide-{project.spec.name}-{job}"


def plain_settings(project: Project, master: str, defaults: Settings, connector: Sequence[Path]) -> dict[str, str]:
    """For a job that runs from this environment, with nothing packaged."""
    conf, jars = project.profile.spark.conf, list(map(str, connector))
    usual = {"spark.driver.memory": "2g", **defaults, **_TUNING, "spark.pyspark.driver.python": sys.executable}
    if not master.startswith("local"):
        return extended(usual | conf, "spark.jars", jars)
    settings = {**usual, **_LOCAL, "spark.pyspark.python": sys.executable, **conf}
    return extended(settings, "spark.driver.extraClassPath", [*jars, str(_LOG4J)], os.pathsep)


def yarn_settings(
    project: Project, defaults: Settings, connector: Sequence[Path], urls: Settings, *, cluster: bool, endless: bool
) -> dict[str, str]:
    """`urls` has each uploaded bundle, by its kind."""
    settings = {
        **_SIZES,
        **(_STACK if on_stack(project) else {}),
        **defaults,
        **_TUNING,
        **_YARN,
        **(_ENDLESS if endless and cluster else _ONE_ATTEMPT),
        "spark.pyspark.driver.python": PYTHON if cluster else sys.executable,
        **({"spark.yarn.archive": urls["spark"]} if "spark" in urls else {}),
        **project.profile.spark.conf,
    }
    workers = int(settings["spark.executor.cores"]) * _WORKER_MB
    settings.setdefault("spark.executor.memoryOverhead", f"{workers + _JVM_OVERHEAD_MB}m")
    archives = [f"{url}#{link(kind)}" for kind, url in urls.items() if kind != "spark"]
    shipped = [f"{link('kafka')}/{jar.name}" for jar in connector]
    settings = extended(settings, "spark.yarn.dist.archives", archives)
    settings = extended(settings, "spark.executor.extraClassPath", [*shipped, _SHIPPED_LOG4J], os.pathsep)
    return extended(settings, "spark.driver.extraClassPath", shipped if cluster else [*map(str, connector)], os.pathsep)


def requested_slots(settings: Settings) -> int:
    """How many tasks a job on YARN has asked to run at once. Spark counts only executors that have registered."""
    if settings.get("spark.master") != "yarn":
        return 0
    executors = settings["spark.executor.instances"]
    if settings.get("spark.dynamicAllocation.enabled", "").lower() == "true":
        executors = settings.get("spark.dynamicAllocation.maxExecutors", executors)
    return int(executors) * (int(settings["spark.executor.cores"]) // int(settings.get("spark.task.cpus", "1")))


def extended(settings: Settings, key: str, items: Sequence[str], separator: str = ",") -> dict[str, str]:
    """Add to a list in which the cluster or the user may have entries too."""
    joined = separator.join(filter(None, [settings.get(key), *items]))
    return {**settings, key: joined} if joined else dict(settings)
