"""Starting Spark quietly, or joining the one that spark-submit started."""

import logging
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from twintide.core.errors import TwintideError
from twintide.core.project.folder import Project
from twintide.infra.hadoop_conf import hadoop_variables, way_to_reach
from twintide.infra.java import find_java
from twintide.infra.properties import write_properties
from twintide.infra.service import LOOPBACK
from twintide.infra.settings import application_name, plain_settings
from twintide.infra.spark_home import own_spark
from twintide.spark.failures import explanation
from twintide.spark.older import adapt

log = logging.getLogger(__name__)
_MOST_LOG_BYTES = 32 << 20
# Workers import this too, as they unpickle their first task.
adapt()


@contextmanager
def spark_session(project: Project, job: str, *, verbose: bool = False) -> Iterator[SparkSession]:
    """Spark's own output goes to a log file, unless `verbose`; in a submitted job, to spark-submit's."""
    file = None if project.shipped else project.state_folder / "spark.log"
    with ExitStack() as stack, explained(file):
        if file:
            output = sys.stderr if verbose else stack.enter_context(_quietly(file))
            context = _start(project, job, output)
        else:
            context = SparkContext()
        spark = stack.enter_context(SparkSession(context))
        _require_file_system(spark, project)
        yield spark


def submitted_settings() -> dict[str, str]:
    """What spark-submit was given. This starts no Spark context."""
    SparkContext._ensure_initialized()
    return dict(SparkConf().getAll())


def _quietly(file: Path) -> TextIO:
    for name in ("py4j", "DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    file.parent.mkdir(parents=True, exist_ok=True)
    return file.open("w") if file.exists() and file.stat().st_size > _MOST_LOG_BYTES else file.open("a")


def _start(project: Project, job: str, output: TextIO) -> SparkContext:
    find_java()
    profile, spark = project.profile, own_spark()
    if (master := profile.spark.master) == "yarn":
        master = "local[*]"
        log.info("Starting Spark on this machine. For YARN, use `twintide submit`.")
    else:
        log.info("Starting Spark.")
    variables, local = spark.variables | hadoop_variables(project), master.startswith("local")
    if local:
        variables |= {"SPARK_LOCAL_IP": LOOPBACK, "PYSPARK_PYTHON": sys.executable}
    # A cluster's defaults would send local Spark to its shuffle service and its folder of event logs.
    defaults = {} if local else spark.defaults()
    connector = spark.connector(defaults | profile.spark.conf) if profile.kafka else []
    settings = plain_settings(project, master, defaults, connector)
    settings |= {"spark.app.name": application_name(project, job), "spark.master": master}
    properties = write_properties(settings, project.state_folder, "spark")
    variables["PYSPARK_SUBMIT_ARGS"] = shlex.join(["--properties-file", str(properties), "pyspark-shell"])
    before = os.environ.copy()
    try:
        os.environ.update(variables)
        # In a session of its own, the JVM doesn't get the signal that asks the job to finish its commit.
        gateway = SparkContext._gateway or launch_gateway(  # type: ignore[no-untyped-call]
            None, {"stdout": output, "stderr": output, "start_new_session": True}
        )
        return SparkContext(conf=SparkConf(loadDefaults=False).setAll(list(settings.items())), gateway=gateway)
    finally:
        properties.unlink()
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _require_file_system(spark: SparkSession, project: Project) -> None:
    if not project.archive.startswith("hdfs:"):
        return
    try:
        with explained():
            path = spark.sparkContext._jvm.org.apache.hadoop.fs.Path(project.archive)  # type: ignore[union-attr]
            path.getFileSystem(spark.sparkContext._jsc.hadoopConfiguration()).exists(path)
    except TwintideError as error:
        cause = str(error).removeprefix("Spark failed: ")
        raise type(error)(f"Can't use HDFS at {project.archive}: {cause} {way_to_reach(project, 'hdfs')}") from error


@contextmanager
def explained(file: Path | None = None) -> Iterator[None]:
    """Turn Spark's pages of traceback into their innermost cause."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        raise explanation(error, file) from error
