"""Running a suite with Great Expectations, on Spark."""

import logging
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import duckdb

from twintide.batch.suites import Suite
from twintide.core.cluster import Shelf
from twintide.core.engine import INSTANT, Connection, cause, connect
from twintide.core.errors import TwintideError, UsageError, suggest
from twintide.core.project.folder import PROJECT_FILE
from twintide.core.project.spec import Check
from twintide.core.state.reports import Finding

try:
    import great_expectations as gx
    from great_expectations.expectations import registry
except ModuleNotFoundError as error:
    raise TwintideError(
        "This project has checks, which need Great Expectations. Install it: pip install 'great-expectations>=1.24,<2'"
    ) from error

_UNORDERED = "a period's rows have no order."
_ONE_TABLE = "a check sees one period's rows, and no database."
_REFUSED = {
    **dict.fromkeys(["column_values_to_be_increasing", "column_values_to_be_decreasing"], _UNORDERED),
    **dict.fromkeys(["query_results_to_match_comparison", "table_row_count_to_equal_other_table"], _ONE_TABLE),
}
_BOUNDED_BY_VALUES = ("column_values_to_be_between", "column_min_to_be_between", "column_max_to_be_between")
# Samples of unexpected values would cost a Spark job each, and put personal data into the record.
_COUNTS_ONLY = {"result_format": "BASIC", "partial_unexpected_count": 0}
_LONGEST = 200


def expectations(suite: Suite) -> list[Any]:
    with connect(suite.zone, threads=1) as db:
        return [_expectation(db, suite, n, check) for n, check in enumerate(suite.checks)]


def _expectation(db: Connection, suite: Suite, number: int, check: Check) -> Any:
    place = f"{PROJECT_FILE}: {suite.place}.{number}"
    registered = registry.list_registered_expectation_implementations()
    known = [name.removeprefix("expect_") for name in registered if name.startswith("expect_")]
    if check.expect not in known:
        raise UsageError(f"{place}: there is no expectation {check.expect}. {suggest(check.expect, known)}")
    if check.expect in _REFUSED:
        raise UsageError(f"{place}: {check.expect} can't be used: {_REFUSED[check.expect]}")
    if "like_pattern" in check.expect:
        raise UsageError(
            f"{place}: {check.expect} doesn't run on Spark. Use {check.expect.replace('like_pattern', 'regex')}."
        )
    kind = registry.get_expectation_impl(f"expect_{check.expect}")
    for key in check.arguments.keys() - kind.__fields__.keys():
        raise UsageError(f"{place}: {check.expect} has no argument {key}. {suggest(key, kind.__fields__)}")
    try:
        return kind(**{**check.arguments, **_typed(db, suite, check), "meta": {"number": number}})
    except duckdb.Error as error:
        raise UsageError(f"{place}: a value doesn't fit its column: {cause(error)}") from None
    except (ValueError, TypeError, gx.exceptions.GreatExpectationsError) as error:
        fault = error.errors()[0] if hasattr(error, "errors") else {"loc": [""], "msg": str(error)}
        where = f"{place}.{fault['loc'][0]}".removesuffix("__root__").removesuffix(".")
        raise UsageError(f"{where}: {str(fault['msg']).rstrip('.')}.") from None


def _typed(db: Connection, suite: Suite, check: Check) -> dict[str, Any]:
    """The project file has only text. Values that are compared with a column get that column's type."""
    kinds, given = [suite.shown[name] for name in check.columns], check.arguments

    def cast(text: object, kind: str) -> object:
        (value,) = db.execute(f"SELECT $1::VARCHAR::{kind}", [text]).fetchall()[0]
        # PySpark passes instants both ways without a zone, in this process's local time.
        return value.astimezone().replace(tzinfo=None) if isinstance(value, datetime) else value

    typed: dict[str, Any] = {}
    if isinstance(given.get("value_set"), list) and kinds:
        typed["value_set"] = [cast(text, kinds[0]) for text in given["value_set"]]
    if isinstance(given.get("value_pairs_set"), list):
        typed["value_pairs_set"] = [tuple(map(cast, pair, kinds, strict=False)) for pair in given["value_pairs_set"]]
    if check.expect in _BOUNDED_BY_VALUES and kinds in ([INSTANT], ["DATE"]):
        typed |= {key: cast(given[key], kinds[0]) for key in ("min_value", "max_value") if key in given}
    return typed


def validate(suite: Suite, shelf: Shelf, labels: Mapping[int, str]) -> Iterator[tuple[int, Finding]]:
    """Check each period's rows, which lie on the shelf under its label."""
    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_spark("twintide", persist=False).add_dataframe_asset("rows")
    whole, schema = asset.add_batch_definition_whole_dataframe("period"), suite.schema()
    wanted = gx.ExpectationSuite("checks")
    wanted.expectations = expectations(suite)
    for period, label in labels.items():
        with shelf.frame(label, schema) as frame:
            results = whole.get_batch({"dataframe": frame}).validate(wanted, result_format=_COUNTS_ONLY).results
        by_number = {result.expectation_config.meta["number"]: result for result in results}
        yield from ((period, _finding(suite, check, by_number[n])) for n, check in enumerate(suite.checks))


def _finding(suite: Suite, check: Check, result: Any) -> Finding:
    found, value = result.result, None
    faults = [each for each in (result.exception_info, *result.exception_info.values()) if hasattr(each, "get")]
    if raised := [fault["exception_message"] for fault in faults if fault.get("raised_exception")]:
        observed = f"it couldn't be run: {raised[0].splitlines()[0]}"
    elif "unexpected_count" in found:
        value = found["unexpected_count"] or 0
        among = f"of {found['element_count']:,} rows" if "element_count" in found else "values"
        observed = f"{value:,} {among} are unexpected"
    else:
        seen = found.get("observed_value")
        observed, value = f"observed {seen}", seen if isinstance(seen, int | float) else None
    critical = check.arguments.get("severity", "critical") == "critical"
    arguments = ", ".join(f"{key}={text}" for key, text in check.arguments.items())
    return Finding(
        subject=suite.subject,
        check=f"{check.expect}({arguments[:_LONGEST]})",
        outcome="passed" if result.success else "failed" if critical else "noted",
        observed=observed[:_LONGEST],
        value=value,
    )
