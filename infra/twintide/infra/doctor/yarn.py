"""Checking YARN: that it would take a submitted job, and find room for it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from py4j.protocol import Py4JJavaError

from twintide.core.errors import TwintideError, counted, suggest
from twintide.core.project.folder import Project
from twintide.infra.doctor.finding import Checks, Finding, Findings, failed, ok, unused, warning
from twintide.infra.doctor.hadoop import client_version, hasty_client, nearest_folder, on_yarn
from twintide.infra.hadoop_jvm import asking, cause, staging_folder, yarn_client
from twintide.infra.settings import yarn_settings
from twintide.infra.shipping import refuse_exposed_secrets
from twintide.infra.spark_home import cluster_spark
from twintide.infra.submit import submit_variables

_PARTS = {
    "driver": ("spark.driver.memory", "spark.driver.memoryOverhead"),
    "application master": ("spark.yarn.am.memory", "spark.yarn.am.memoryOverhead"),
    "executor": ("spark.executor.memory", "spark.executor.memoryOverhead", "spark.executor.pyspark.memory"),
}
"""The settings that add up to a container's memory."""
_CORES = {
    "driver": "spark.driver.cores",
    "application master": "spark.yarn.am.cores",
    "executor": "spark.executor.cores",
}
_SPARKS_OWN = {"spark.yarn.am.memory": "512m", "spark.yarn.am.memoryOverhead": "384m"}


def checks(project: Project) -> Checks:
    if on_yarn(project):
        return {"yarn profile": partial(_profile, project), "yarn": partial(_cluster, project)}
    return unused("yarn", f"Spark's master is {project.profile.spark.master}.")


def _profile(project: Project) -> Findings:
    submit_variables(project)
    refuse_exposed_secrets(project)
    yield ok("yarn profile", f"`twintide submit` can use it, in {project.profile.spark.deploy_mode} mode.")


def _cluster(project: Project) -> Findings:
    spark = project.profile.spark
    cluster = spark.deploy_mode == "cluster"
    settings = yarn_settings(project, cluster_spark(project).defaults(), [], {}, cluster=cluster, endless=False)
    with hasty_client(project, "yarn") as (jvm, conf):
        place = _managers(conf)
        yarn = yarn_client(jvm, conf)
        nodes = _running_nodes(jvm, yarn)
        yield ok("yarn", f"{place} answers.", client_version(jvm))
        if nodes:
            room = f"{sum(node.getMemorySize() for node in nodes):,} MB"
            cores = counted(sum(node.getVirtualCores() for node in nodes), "core")
            yield ok("yarn nodes", f"{counted(len(nodes), 'running node')}, with {room} and {cores}.")
            first = "driver" if cluster else "application master"
            yield _containers(jvm, yarn, nodes, _SPARKS_OWN | settings, (first, "executor"))
        else:
            way_out = "Start a NodeManager; `yarn node -list -all` shows those that are lost or unhealthy."
            yield failed("yarn nodes", f"No node is running, so a job would wait for ever. {way_out}")
        yield _queue(yarn, spark.queue or settings.get("spark.yarn.queue"))
        yield _staging(project, jvm, conf, settings)


def _running_nodes(jvm: Any, yarn: Any) -> list[Any]:
    """Each one's memory and cores."""
    running = jvm.org.apache.hadoop.yarn.api.records.NodeState.RUNNING
    states = jvm.java.lang.reflect.Array.newInstance(running.getClass(), 1)
    states[0] = running
    return [node.getCapability() for node in yarn.getNodeReports(states).toArray()]


def _managers(conf: Any) -> str:
    if conf.getBoolean("yarn.resourcemanager.ha.enabled", False):
        twins = conf.getTrimmedStrings("yarn.resourcemanager.ha.rm-ids")
        return f"The active one of {counted(len(twins), 'ResourceManager')}"
    if (address := conf.get("yarn.resourcemanager.address")).startswith("0.0.0.0:"):
        raise TwintideError("yarn-site.xml names no ResourceManager. Set yarn.resourcemanager.hostname there.")
    return f"The ResourceManager at {address}"


def _containers(jvm: Any, yarn: Any, nodes: list[Any], settings: Mapping[str, str], kinds: tuple[str, str]) -> Finding:
    check, megabytes = "yarn containers", jvm.org.apache.spark.network.util.JavaUtils.byteStringAsMb
    try:
        memory = {kind: sum(megabytes(settings.get(key, "0")) for key in _PARTS[kind]) for kind in kinds}
    except Py4JJavaError as error:
        return failed(check, f"A memory size in spark.conf can't be read: {cause(error)}.")
    # This only draws an id; YARN knows of no application until one is submitted.
    most = yarn.createApplication().getNewApplicationResponse().getMaximumResourceCapability()
    most_memory = min(most.getMemorySize(), max(node.getMemorySize() for node in nodes))
    for kind in kinds:
        if memory[kind] > most_memory:
            return failed(
                check,
                f"The {kind} needs {memory[kind]:,} MB, and a container gets at most {most_memory:,}. "
                f"Lower {' or '.join(_PARTS[kind][:2])} in spark.conf, or raise "
                "yarn.scheduler.maximum-allocation-mb and yarn.nodemanager.resource.memory-mb.",
            )
        if (cores := int(settings.get(_CORES[kind], 1))) > most.getVirtualCores():
            return failed(
                check,
                f"The {kind} needs {cores} cores, and a container gets at most {most.getVirtualCores()}. "
                f"Lower {_CORES[kind]} in spark.conf, or raise yarn.scheduler.maximum-allocation-vcores.",
            )
    needs = " and ".join(f"{size:,} MB for the {kind}" for kind, size in memory.items())
    if sum(memory.values()) > (room := sum(node.getMemorySize() for node in nodes)):
        return failed(
            check, f"A job needs {needs}, and all nodes have {room:,}. Lower them in spark.conf, or add nodes."
        )
    return ok(check, f"A job needs {needs}; a container gets up to {most_memory:,}.")


def _queue(yarn: Any, chosen: str | None) -> Finding:
    check, name = "yarn queue", chosen or "default"
    way_out = "Name another as spark.queue in the profile"
    if (queue := yarn.getQueueInfo(name)) is None:
        leaves = [each.getQueueName() for each in yarn.getAllQueues().toArray() if each.getChildQueues().isEmpty()]
        # With no queue named, the cluster's placement rules may choose one.
        report = failed if chosen else warning
        return report(check, f"There is no queue {name}. {way_out}. {suggest(name, leaves)}")
    if children := [each.getQueueName() for each in yarn.getChildQueueInfos(name).toArray()]:
        return failed(check, f"{name} holds queues, and so takes no job. {way_out}, such as {children[0]}.")
    if (state := queue.getQueueState().toString()) != "RUNNING":
        return failed(check, f"{name} is {state.lower()}. {way_out}, or have an administrator start it.")
    return ok(check, f"{name} is running.")


def _staging(project: Project, jvm: Any, conf: Any, settings: Mapping[str, str]) -> Finding:
    check = "yarn staging"
    way_out = "set spark.yarn.stagingDir in spark.conf to a shared folder."
    try:
        with asking(project, "hdfs"):
            folder = staging_folder(jvm, conf, settings)
            files, url = folder.getFileSystem(conf), folder.toString()
            existing = nearest_folder(files, folder)
        if url.startswith("file:"):
            return warning(check, f"Jobs are uploaded to {url}. Unless every node mounts that, {way_out}")
        files.access(existing, jvm.org.apache.hadoop.fs.permission.FsAction.WRITE)
    except TwintideError as error:
        return failed(check, str(error))
    except Py4JJavaError as error:
        return failed(check, f"{url} can't be written: {cause(error)}. Have an administrator make it, or {way_out}")
    return ok(check, f"Jobs can be uploaded to {url}.")
