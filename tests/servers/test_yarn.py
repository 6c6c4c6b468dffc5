"""Jobs on the stack's YARN, through `twintide submit`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support import yarn
from tests.support.jobs import eventually
from tests.support.servers import FILES
from tests.support.world import events_source
from twintide.core.state.snapshot import read_snapshot
from twintide.infra.services.hdfs import web_json
from twintide.infra.services.yarn import YARN
from twintide.infra.spark_home import own_spark

pytestmark = [pytest.mark.servers, pytest.mark.timeout(1800)]

CHECKOUT = str(Path(__file__).parents[2])
LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F"}
TOTAL = {"total": "SELECT ts::date AS day, count(*) AS n, sum(x) AS x FROM events GROUP BY ALL"}
DAYS = "SELECT n, x FROM total ORDER BY day"
FORGIVEN_SECONDS = 2
SMALL = {
    "spark.driver.memory": "640m",
    "spark.executor.memory": "640m",
    "spark.executor.memoryOverhead": "1280m",
    "spark.executor.cores": "1",
}
IMPORTS = """
import sys, ssl, sqlite3, duckdb, great_expectations, pyarrow, twintide.core.kernel.run
print(*sys.path, *filter(None, (getattr(module, "__file__", "") for module in list(sys.modules.values()))), sep="\\n")
"""


@pytest.fixture
def canary(monkeypatch):
    monkeypatch.setenv("CANARY", f"canary{uuid4().hex}")
    return os.environ["CANARY"]


@pytest.fixture
def write(site, canary):
    def write(views=TOTAL, home=None, java=None, **source):
        conf = {
            **SMALL,
            "spark.hadoop.example.login": "${CANARY}",
            "spark.yarn.am.attemptFailuresValidityInterval": f"{FORGIVEN_SECONDS}s",
            **{f"spark.{place}Env.JAVA_HOME": str(java) for place in ("yarn.appMaster", "executor") if java},
        }
        spark = {"home": str(home or own_spark().folder), "conf": conf}
        events = events_source({"id": "integer", "x": "integer"}, kafka={"topic": site.name}, id=["id"], **source)
        site.write({"events": events}, views, profiles={"stack": {"spark": spark}})

    yield write
    yarn.kill_applications(site.name)


def send(site, day, ids, x=1):
    lines = (json.dumps({"ts": f"2026-03-0{day}", "id": id, "x": x}) + "\n" for id in ids)
    (site.root / "sent.jsonl").write_text("".join(lines))
    site.run("send", "events", "sent.jsonl")


def await_days(site, expected):
    def check():
        assert site.rows(DAYS) == expected

    eventually(check, 400)


def kill(application, program, word):
    (chosen,) = (
        each for each in yarn.processes(application) if each.program.name == program and word in str(each.arguments)
    )
    os.kill(chosen.pid, signal.SIGKILL)


def require_packed_python(application, folder):
    pythons = [each for each in yarn.processes(application) if each.program.name == "interpreter"]
    assert len({each.environment["CONTAINER_ID"] for each in pythons}) == 2, "a driver and an executor"
    for each in pythons:
        assert each.program.is_relative_to(YARN.folder)
        places = [*each.mapped, *each.environment["PYTHONPATH"].split(":"), each.environment["PYTHONHOME"]]
        assert not [place for place in places if place.startswith((CHECKOUT, sys.prefix, f"{sys.base_prefix}/lib/py"))]
        for library in (path for path in each.mapped if Path(path).name.startswith(("libpython", "libssl"))):
            assert library.startswith(str(YARN.folder))
    worker, script = pythons[-1], folder / "imports.py"
    script.write_text(IMPORTS)
    container = Path(f"/proc/{worker.pid}/cwd").readlink()
    imported = subprocess.check_output([worker.program, script], cwd=container, env=worker.environment, text=True)
    paths = {(container / line).resolve() for line in imported.splitlines()} - {folder, script}
    assert any(path.match("twintide/core/kernel/run.py") for path in paths)
    assert [path for path in paths if not path.is_relative_to(YARN.folder)] == []


def require_discretion(application, canary):
    running = yarn.processes(application)
    assert set() < {host for each in running for host in each.listens_on} <= LOOPBACK
    assert not [each.pid for each in running if canary in f"{each.arguments} {each.environment}"]
    settings = Path(f"/proc/{running[0].pid}/cwd/__spark_conf__/__spark_conf__.properties")
    assert canary in settings.read_text(), "the job does get the secret"
    user = running[0].environment["USER"]
    staging = web_json(f"{FILES}/user/{user}/.sparkStaging/{application}?op=GETFILESTATUS")["FileStatus"]
    assert staging["permission"] == "700"


@pytest.mark.parametrize("spark", ["own", "older"])
def test_both_layers_run_packed_and_the_stream_outlives_its_master(site, write, canary, monkeypatch, spark):
    settings = {"checks": [{"expect": "column_values_to_not_be_null", "column": "x"}]}
    if spark == "older":
        settings |= {"home": yarn.older_spark(), "java": yarn.older_java()}
        monkeypatch.setenv("JAVA_HOME", str(settings["java"]))
    write(**settings)
    send(site, 1, range(1000))
    said = site.run("submit", "stream")[1]
    ((stream, url),) = ((each["id"], each["trackingUrl"]) for each in yarn.applications(site.name))
    assert stream in said and url in said
    assert site.rows(DAYS) == [(1000, 1000)], "it returns once it is committing"
    require_packed_python(stream, site.root)
    require_discretion(stream, canary)

    # The application's own copy of the project lacks this view.
    write({**TOTAL, "newer": "SELECT max(id) FROM events"}, **settings)
    site.apply()
    send(site, 1, range(1000, 50_000))
    kill(stream, "java", "ApplicationMaster")
    send(site, 1, [0])
    await_days(site, [(50_001, 50_001)])

    # Unlike a killed master, one whose driver fails decides for itself whether the attempt was the last.
    time.sleep(FORGIVEN_SECONDS)
    kill(stream, "interpreter", "twintide_job.py")
    send(site, 2, range(3), x=None)
    await_days(site, [(50_001, 50_001), (3, None)])
    assert len(web_json(f"{yarn.APPS}/{stream}/appattempts")["appAttempts"]["appAttempt"]) == 3
    assert "newer" in read_snapshot(site.objects).definitions.views

    site.run("submit", "stream", "--stop")
    printed, said = site.run("submit", "batch", "--format", "json", status=1)
    assert [(each["period"][:10], each["duplicate"]) for each in json.loads(printed)["published"]] == [
        ("2026-03-01", 1)
    ]
    assert "column_values_to_not_be_null" in said and "2026-03-02" in said
    assert site.rows(DAYS) == [(50_000, 50_000), (3, None)]
    assert web_json(f"{FILES}/twintide/{site.name}?op=GETCONTENTSUMMARY")["ContentSummary"]["fileCount"]

    done = yarn.applications(site.name)
    assert [each["finalStatus"] for each in done] == ["KILLED", "FAILED"]
    logs = [path for each in done for path in yarn.container_logs(each["id"])]
    assert logs and not [path for path in logs if canary.encode() in path.read_bytes()]
    assert max(path.stat().st_size for path in logs if path.name == "stderr") < 500_000, "no line for each record"


def test_a_printed_command_runs_later_in_client_mode(site, write, canary):
    write(files="landing/*")
    command = site.run("submit", "batch", "--print", "--deploy-mode", "client")[0]
    assert "Uploading" not in site.run("submit", "upkeep", "--print")[1]
    (site.root / "landing").mkdir()
    (site.root / "landing" / "a").write_text('{"ts": "2026-03-01", "id": 1, "x": 7}\n')
    send(site, 1, [1, 2], x=7)
    bare = {name: os.environ[name] for name in ("PATH", "HOME", "JAVA_HOME") if name in os.environ}
    done = subprocess.run(["sh", "-c", command], cwd="/", env=bare, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert (site.rows(DAYS), site.answer(DAYS).settled) == ([(2, 14)], True)
    assert canary not in command + done.stdout + done.stderr


def test_a_stream_that_cannot_see_its_files_fails_to_start(site, write):
    write(files=f"{site.root}/unmounted/*")
    said = site.run("submit", "stream", status=1)[1]
    assert f"has no folder {site.root}/unmounted" in said and "--deploy-mode client" in said
    assert yarn.applications(site.name)[0]["finalStatus"] in ("KILLED", "FAILED")


def test_an_interrupt_ends_the_application(site, write):
    write()
    waiting = site.start("submit", "batch")
    assert any(line.startswith("Tracking address") for line in waiting.stderr)
    waiting.terminate()  # As Ctrl-C, which a test run in the background would ignore.
    assert waiting.wait(120) == 130
    assert [each["state"] for each in yarn.applications(site.name)] == ["KILLED"]
    assert not list(site.project.state_folder.glob("submit/*.properties"))
