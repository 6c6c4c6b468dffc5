"""Great Expectations, on real Spark."""

import getpass
import json
import os

import pytest

from tests.support.world import write_project
from twintide.batch.suites import require_valid_checks
from twintide.core.compiler.project import compile_project
from twintide.core.errors import UsageError
from twintide.core.project.folder import open_project

COLUMNS = {"id": "ubigint", "ts": "timestamp", "uid": "utinyint", "land": "varchar", "amount": "decimal(9,2)"}
VIEWS = {"sales": "SELECT ts::date AS day, land, sum(amount) AS revenue, sum(uid) AS uids FROM orders GROUP BY ALL"}
CHECKS = [
    {"expect": "column_values_to_not_be_null", "column": "uid", "mostly": 0.99},
    {"expect": "expect_column_values_to_be_unique", "column": "id"},
    {"expect": "column_distinct_values_to_be_in_set", "column": "land", "value_set": ["NO", "007"]},
    {"expect": "column_distinct_values_to_be_in_set", "column": "uid", "value_set": [1, 2]},
    {"expect": "column_values_to_be_between", "column": "ts", "min_value": "2026-03-01 00:30"},
    {"expect": "column_min_to_be_between", "column": "ts", "min_value": "2026-03-01 00:30"},
    {"expect": "table_row_count_to_be_between", "min_value": 5, "severity": "warning"},
]


def sources(checks, **more):
    usual = {"files": "orders/*", "format": "json", "columns": COLUMNS, "time": "ts"}
    return {"orders": {**usual, "checks": checks, **more}}


def land(site, *orders):
    (site.root / "orders").mkdir()
    rows = (
        {"id": n, "ts": f"2026-03-0{day} 00:30", "uid": uid, "land": "NO", "amount": x} for n, day, uid, x in orders
    )
    (site.root / "orders/a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_sources_and_views_are_checked_period_by_period(site):
    settings = {"sales": {"checks": [{"expect": "column_values_to_be_between", "column": "revenue", "min_value": 0}]}}
    site.write(sources(CHECKS, id="id"), VIEWS, view_settings=settings, timezone="Asia/Shanghai")
    land(site, *[(1, 1, 1, 10), (2, 2, 2, 5), (3, 2, None, 1), (4, 3, 1, -7)] * 2)
    out, err = site.run("batch", "--format", "json", status=1, env={**os.environ, "TZ": "America/Denver"})
    assert [row["period"][:10] for row in json.loads(out)["published"]] == ["2026-03-01"]
    assert err.splitlines()[-3:-1] == [
        "2026-03-02 of orders is held back: orders failed column_values_to_not_be_null(column=uid, mostly=0.99): "
        "1 of 2 rows are unexpected.",
        "2026-03-03 of orders is held back: sales failed column_values_to_be_between(column=revenue, min_value=0): "
        "1 of 1 rows are unexpected.",
    ]
    assert len(err.splitlines()) < 10, err
    assert site.rows("SELECT revenue::INTEGER FROM sales ORDER BY day") == [(10,), (12,), (-14,)]
    assert "1 of 2 rows are unexpected" in site.run("status")[0]

    site.run("backfill", "--from", "2026-03-03", "--to", "2026-03-03", "--publish-anyway", "a real refund")
    assert site.rows("SELECT revenue::INTEGER FROM sales ORDER BY day") == [(10,), (12,), (-7,)]
    report = site.json("status", "--all")["sources"]["orders"]
    assert report["held"] == ["2026-03-02"]
    assert [(each["by"], each["reason"]) for each in report["overrides"]] == [(getpass.getuser(), "a real refund")]
    assert [each["outcome"] for each in report["checks"][: len(CHECKS)]] == ["passed"] * 6 + ["noted"]


def test_a_check_that_cannot_run_holds_its_period_back(site):
    site.write(sources([{"expect": "column_values_to_match_regex", "column": "land", "regex": "("}] * 2), VIEWS)
    land(site, (1, 1, 1, 10), (2, 2, "rejected", 10))
    assert "it couldn't be run" in site.run("batch", status=1)[1]
    assert not site.answer("FROM sales").settled


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (
            {"expect": "column_values_to_not_be_nul", "column": "uid"},
            "0: there is no expectation.*mean column_values_to_not_be_null",
        ),
        ({"expect": "column_values_to_not_be_null", "column": "UID"}, r":\d+:\d+: .*0: there is no column UID"),
        ({"expect": "column_values_to_not_be_null", "colum": "uid"}, "no argument colum. Did you mean column?"),
        ({"expect": "column_values_to_not_be_null"}, r"checks\.0\.column: field required"),
        ({"expect": "column_values_to_not_be_null", "column": "uid", "mostly": 99}, r"0\.mostly: .*less than"),
        ({"expect": "column_values_to_be_between", "column": "uid"}, "0: .*min_value"),
        ({"expect": "column_values_to_be_in_set", "column": "uid", "value_set": ["x"]}, "doesn't fit its column"),
        ({"expect": "column_values_to_be_increasing", "column": "uid"}, "have no order"),
        ({"expect": "column_values_to_match_like_pattern", "column": "land"}, "Use column_values_to_match_regex"),
        ({"column": "uid"}, "add the key expect"),
    ],
)
def test_a_wrong_check_is_refused_with_its_place(tmp_path, check, message):
    write_project(tmp_path, sources([check]), VIEWS)
    with pytest.raises(UsageError, match=f"twintide.yaml.*{message}"):
        require_valid_checks(compile_project(open_project(tmp_path, "local")).definitions)
