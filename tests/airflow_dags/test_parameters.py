from datetime import date

import pytest
from airflow.sdk.definitions.param import ParamsDict

from twintide.batch.airflow.parameters import backfill_parameters, job_arguments
from twintide.core.errors import UsageError

DAY = date(2026, 3, 29)


def arguments(given, day=None):
    """Validated and completed by Airflow first, as in a run."""
    params = ParamsDict(backfill_parameters("UTC", ["daily", "hourly"]))
    known = list(params)
    params.update(given)
    return job_arguments("backfill", params.validate(), known, day)


@pytest.mark.parametrize(
    ("given", "day", "expected"),
    [
        ({}, DAY, "--from 2026-03-29 --to 2026-03-29"),
        ({"views": ["daily"]}, DAY, "--from 2026-03-29 --to 2026-03-29 --view daily"),
        ({"from": "2026-03-01", "views": []}, None, "--from 2026-03-01 --to 2026-03-01"),
        (
            {"from": "2026-03-01", "to": "2026-03-05", "views": ["hourly", "daily"], "publish_anyway": "--help"},
            None,
            "--from 2026-03-01 --to 2026-03-05 --view hourly --view daily --publish-anyway=--help",
        ),
    ],
)
def test_arguments(given, day, expected):
    assert arguments(given, day) == ["backfill", *expected.split()]


@pytest.mark.parametrize(
    "given",
    [
        {"from": "yesterday"},
        {"from": "2026-02-30"},
        {"to": 20260301},
        {"views": ["weekly"]},
        {"views": "daily"},
        {"publish_anyway": " "},
        {"publish_anyway": True},
    ],
    ids=str,
)
def test_airflow_refuses_a_wrong_value(given):
    with pytest.raises(ValueError, match=f"param {next(iter(given))}"):
        arguments(given)


@pytest.mark.parametrize(
    ("given", "day", "message"),
    [
        ({"to": "2026-03-01"}, None, "needs its first day"),
        ({"from": "2026-03-02", "to": "2026-03-01"}, None, r"from \(2026-03-02\) is after to \(2026-03-01\)"),
        ({"from": "2026-03-01", "view": ["daily"]}, None, "no parameter view. Did you mean views?"),
        ({"from": "2026-03-01"}, DAY, "from is for manual runs"),
        ({"publish_anyway": "known"}, DAY, "publish_anyway is for manual runs"),
    ],
)
def test_the_task_refuses_a_wrong_combination(given, day, message):
    with pytest.raises(UsageError, match=message):
        arguments(given, day)
