"""The stack's HDFS and YARN."""

import os
import subprocess
import sys
from pathlib import Path

import httpx
import pyspark
import pytest

from tests.support.jobs import Site
from tests.support.world import events_source
from twintide.infra.service import LOOPBACK
from twintide.infra.services import hdfs
from twintide.infra.services.yarn import YARN

pytestmark = pytest.mark.servers

FILES = f"http://{LOOPBACK}:{hdfs.WEB_PORT}/webhdfs/v1"
BROWSER = {"user-agent": "Mozilla/5.0"}
APPLICATION = """
from pyspark.sql import SparkSession

assert SparkSession.builder.getOrCreate().sparkContext.parallelize(range(10), 2).sum() == 45
"""


def test_both_layers_use_an_archive_on_hdfs(site: Site):
    source = events_source({"x": "integer"}, kafka={"topic": site.name}, files="landing/*", id=["x"])
    profiles = {"stack": {"archive": f"{hdfs.URL}/tests"}}
    site.write({"events": source}, {"total": "SELECT sum(x) FROM events"}, profiles=profiles)
    (site.root / "landing").mkdir()
    for name, values in [("landing/a.jsonl", (1, 2)), ("sent.jsonl", (2, 40))]:
        (site.root / name).write_text("".join(f'{{"ts": "2026-03-01", "x": {x}}}\n' for x in values))
    site.run("send", "events", "sent.jsonl")
    site.run("batch")
    assert (site.rows("FROM total"), site.answer("FROM total").settled) == ([(43,)], True)
    summary = hdfs.web_json(f"{FILES}/tests/{site.name}?op=GETCONTENTSUMMARY")["ContentSummary"]
    assert summary["fileCount"] >= 2
    assert not (site.project.state_folder / "archive").exists()


def test_yarn_runs_spark_in_cluster_mode(tmp_path):
    (tmp_path / "application.py").write_text(APPLICATION)
    spark = Path(pyspark.__file__).parent
    settings = {
        "spark.yarn.jars": f"local:{spark}/jars/*",
        "spark.yarn.populateHadoopClasspath": "false",
        "spark.yarn.maxAppAttempts": 1,
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": LOOPBACK,
        "spark.executor.instances": 1,
        "spark.pyspark.python": sys.executable,
        "spark.ui.enabled": "false",
    }
    options = [f"--conf={key}={value}" for key, value in settings.items()]
    command = [spark / "bin/spark-submit", "--master=yarn", "--deploy-mode=cluster", *options, "application.py"]
    environment = {**os.environ, "SPARK_HOME": str(spark), "HADOOP_CONF_DIR": str(YARN.folder / "conf")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, "final status: SUCCEEDED" in done.stderr) == (0, True), done.stderr


def test_a_web_page_can_neither_write_files_nor_start_applications():
    with httpx.Client(headers=BROWSER, timeout=60, trust_env=False) as browser:
        writing = browser.put(f"{FILES}/from-a-page?op=MKDIRS")
        starting = browser.post(f"{YARN.url}/ws/v1/cluster/apps/new-application")
    assert (writing.status_code, starting.status_code) == (400, 403)
