"""`twintide init --from`."""

import gzip
import json

import pytest
from typer.testing import CliRunner

from twintide.cli.main import app
from twintide.core.compiler.project import compile_project
from twintide.core.inputs.landing import file_records
from twintide.core.project.folder import open_project
from twintide.serving.preview import preview
from twintide.serving.render import json_rows

TEN = "2026-03-04T10:00:00+00:00"
NESTED = {"sent_at": 1772618400000, "user": {"id": 7, "a.b": True}, "ID": "007", "id": 1.25}


def init(tmp_path, data, *options):
    (tmp_path / "sample [1]").write_bytes(data.encode() if isinstance(data, str) else data)
    return CliRunner().invoke(app, ["init", str(tmp_path / "new"), "--from", str(tmp_path / "sample [1]"), *options])


@pytest.mark.parametrize(
    ("data", "options", "row"),
    [
        ("Sales\n\nOrder No;When;Sum\r\n007;2026/3/4 10:00;1.50\r\n", [], {"Order No": "007", "When": TEN, "Sum": 1.5}),
        ("t,n\n04.03.2026 10:00,1\n14.03.2026 9:05,2\n", [], {"t": TEN, "n": 1}),
        ("t,n\n04/03/2026 10:00,1\n", ["--time-format", "%d/%m/%Y %H:%M"], {"t": TEN, "n": 1}),
        ("x,城\n1772618400,京\n".encode("gbk"), ["--encoding", "gbk", "--time", "x"], {"x": TEN, "城": "京"}),
        (
            gzip.compress(json.dumps([NESTED], indent=1).encode()),
            [],
            {"sent_at": TEN, "user_id": 7, "user_a.b": True, "ID": "007", "id_": 1.25},
        ),
        ('::1 - - [04/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 5\n', [], {"ts": TEN, "path": "/", "bytes": 5}),
    ],
)
def test_the_draft_reads_its_sample(tmp_path, data, options, row):
    assert init(tmp_path, data, *options).exception is None
    project = open_project(tmp_path / "new", "local")
    assert list(compile_project(project).definitions.views) == ["daily"]
    source, (landed,) = project.source("events"), project.root.glob("landing/events/*")
    found = preview("events", source, "UTC", file_records(landed, source), None)
    assert not found.rejected
    assert json.loads(json_rows(found.rows.select(list(row)), "UTC"))[0] == row


@pytest.mark.parametrize(
    ("data", "way_out"),
    [
        ("t\n03/04/2026\n", "--time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"),
        ("a,b\n1,x\n", "Give --time COLUMN"),
        (b"t\n\xff\n", "--encoding"),
        ("", "is empty"),
    ],
)
def test_what_the_sample_leaves_open_is_asked_for(tmp_path, data, way_out):
    assert way_out in str(init(tmp_path, data).exception)
    assert not (tmp_path / "new").exists()
