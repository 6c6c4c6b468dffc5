"""Starting Spark quietly, with the settings that Twintide's jobs are tuned for."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from twintide.core.errors import TwintideError
from twintide.core.project.folder import Project
from twintide.infra.jars import fetch
from twintide.infra.java import find_java
from twintide.infra.service import LOOPBACK

_MOST_LOG_BYTES = 32 << 20
_TUNING = {
    "spark.driver.memory": "2g",
    "spark.scheduler.mode": "FAIR",
    "spark.log.level": "WARN",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    # A class loader for each query would make the JVM generate and compile the same code again.
    "spark.sql.artifact.isolation.enabled": "false",
    # With any lower byte limit, Spark measures the batch after each row, which nearly doubles its work.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.sql.execution.arrow.maxRecordsPerBatch": "2000",
    "spark.buffer.size": str(1 << 20),
    # Memory that a worker frees and takes again would otherwise be faulted in anew for each table.
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "spark.executorEnv.MIMALLOC_PURGE_DELAY": "10000",
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.sql.files.maxPartitionBytes": "32m",
    "spark.sql.files.openCostInBytes": "256k",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.columnarReaderBatchSize": "1024",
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


@contextmanager
def spark_session(project: Project, job: str, *, verbose: bool = False) -> Iterator[SparkSession]:
    """Spark's own output goes to a log file, unless `verbose`."""
    find_java()
    profile = project.profile
    settings = {
        "spark.app.name": f"twintide-{project.spec.name}-{job}",
        "spark.master": profile.spark.master,
        **_TUNING,
    }
    if local := profile.spark.master.startswith("local"):
        settings |= _LOCAL
        os.environ["SPARK_LOCAL_IP"] = LOOPBACK
        os.environ["PYSPARK_PYTHON"] = sys.executable
    if profile.kafka:
        jars = list(map(str, fetch(f"spark-kafka-{'.'.join(pyspark.__version__.split('.')[:2])}")))
        settings |= {"spark.driver.extraClassPath": os.pathsep.join(jars)} if local else {"spark.jars": ",".join(jars)}
    if profile.spark.queue:
        settings["spark.yarn.queue"] = profile.spark.queue
    conf = SparkConf(loadDefaults=False).setAll(list((settings | profile.spark.conf).items()))

    logging.getLogger(__name__).info("Starting Spark.")
    log = project.state_folder / "spark.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack, explained(log):
        output = sys.stderr
        if not verbose:
            output = stack.enter_context(
                log.open("w" if log.exists() and log.stat().st_size > _MOST_LOG_BYTES else "a")
            )
            for name in ("py4j", "DataFrameQueryContextLogger", "SQLQueryContextLogger"):
                logging.getLogger(name).disabled = True
        # In a session of its own, the JVM doesn't get the signal that asks the job to finish its commit.
        gateway = SparkContext._gateway or launch_gateway(  # type: ignore[no-untyped-call]
            conf, {"stdout": output, "stderr": output, "start_new_session": True}
        )
        yield stack.enter_context(SparkSession(SparkContext(conf=conf, gateway=gateway)))


@contextmanager
def explained(log: Path | None = None) -> Iterator[None]:
    """Turn Spark's pages of traceback into their innermost cause."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        text = str(error)
        if own := re.findall(r"^twintide\.[\w.]+: (.*)", text, re.M):
            raise TwintideError(own[-1]) from error
        causes = re.findall(r"^(?:Caused by: |: )?((?:\w+\.)*\w+(?:Error|Exception): .*)", text, re.M)
        reason = (causes[-1] if causes else text.strip().split("\n")[0])[:400].rstrip(".")
        raise TwintideError(f"Spark failed: {reason}.{f' See {log}' if log else ''}") from error
