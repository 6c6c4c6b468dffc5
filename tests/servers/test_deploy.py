"""The deployment guide, as typed, with the stack for its cluster."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import pytest
from kafka import KafkaAdminClient

from tests.support import yarn
from tests.support.servers import drop_archive, drop_store
from tests.support.world import as_tuples
from twintide.infra.services.kafka import KAFKA
from twintide.serving import connect

pytestmark = [pytest.mark.servers, pytest.mark.timeout(1800)]

ROOT = Path(__file__).parents[2]


@pytest.fixture
def name(tmp_path):
    name = f"test_{uuid4().hex[:12]}"
    yield name
    shutil.rmtree(tmp_path / "env", ignore_errors=True)
    yarn.kill_applications(name)
    drop_store(name)
    drop_archive(name)
    with closing(KafkaAdminClient(bootstrap_servers=KAFKA.url)) as admin:
        if f"{name}.orders" in admin.list_topics():
            admin.delete_topics([f"{name}.orders"])


def test_the_guide_leads_to_settled_answers(tmp_path, name):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "twintide"], check=True)
    steps = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/deploy.md").read_text())
    script = "".join(steps).replace("PROJECT=shop", f"PROJECT={name}")
    environment = {**os.environ, "PATH": f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert (done.returncode, "not settled" in done.stderr) == (0, True)
    answer = connect(tmp_path / name, "prod").query("FROM countries ORDER BY ALL")
    assert (as_tuples(answer.rows), answer.settled) == ([("DE", Decimal("39.15")), ("SG", Decimal("41.50"))], True)
    assert [each["finalStatus"] for each in yarn.applications(name)] == ["KILLED", "SUCCEEDED", "SUCCEEDED"]
