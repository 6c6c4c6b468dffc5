"""What Airflow gets from the DAG file, and what that costs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.world import write_project
from twintide.batch.airflow.dags import project_dags, view_asset

DAG_FILE = Path(__file__).parents[2] / "dags/twintide_dags.py"
# Airflow and its libraries are already loaded in the process that parses a file.
PARSE = """
import json, runpy, sys, time
import airflow.sdk.definitions.dag, airflow.plugins_manager, croniter

reached = []
sys.addaudithook(lambda event, _: reached.append(event) if event in sys.argv[2:] else None)
start = time.process_time()
made = runpy.run_path(sys.argv[1])
seconds = time.process_time() - start
dags = [value.dag_id for value in made.values() if isinstance(value, airflow.sdk.DAG)]
print(json.dumps({"dags": dags, "reached": reached, "seconds": seconds, "modules": list(sys.modules)}))
"""


@pytest.fixture
def folder(tmp_path, closed_port):
    orders = {"kafka": {"topic": "orders"}, "format": "json", "columns": {"ts": "timestamp"}, "time": "ts"}
    address = f"127.0.0.1:{closed_port}"
    prod = {"kafka": {"bootstrap": address}, "hbase": {"thrift": address}, "spark": {"master": "yarn"}}
    views = dict.fromkeys(["Daily", "total"], "SELECT count(*) AS n FROM orders")
    write_project(tmp_path, {"orders": orders}, views, name="shop", timezone="Asia/Tokyo", profiles={"prod": prod})
    return tmp_path


def test_parsing_opens_no_connection_starts_no_process_and_is_quick(folder):
    events = ["socket.connect", "socket.getaddrinfo", "sqlite3.connect", "subprocess.Popen", "os.fork", "os.system"]
    env = {**os.environ, "TWINTIDE_PROJECT": str(folder), "TWINTIDE_PROFILE": "prod"}
    output = subprocess.check_output([sys.executable, "-c", PARSE, DAG_FILE, *events], env=env, text=True)
    parsed = json.loads(output.splitlines()[-1])
    assert parsed["dags"] == ["shop_batch", "shop_backfill", "shop_upkeep"]
    assert parsed["reached"] == []
    assert not {"pyspark", "py4j", "happybase", "kafka", "great_expectations"} & set(parsed["modules"])
    assert parsed["seconds"] < 3


def test_the_factory_applies_the_zone_the_assets_and_the_callers_settings(folder):
    dags = project_dags(folder, "prod", batch_cron="0 2 * * *", default_args={"retries": 5, "pool": "spark"})
    assert (dags.batch.timetable.expression, dags.batch.timetable.timezone) == ("0 2 * * *", "Asia/Tokyo")
    assets = [view_asset("shop", "Daily"), view_asset("shop", "total")]
    assert [dag.tasks[0].outlets for dag in dags] == [assets, assets, []]
    assert {(task.retries, task.pool) for dag in dags for task in dag.tasks} == {(5, "spark")}


def test_without_the_extra_the_import_says_how_to_install_it():
    code = "import sys; sys.modules['airflow'] = None; import twintide.batch.airflow.dags"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "pip install '.[airflow]'" in done.stderr.splitlines()[-1]
