"""What a person can ask of a run, and the job's arguments that follow from it."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from airflow.sdk import Param

from twintide.core.errors import UsageError, suggest


def batch_parameters() -> dict[str, Param]:
    return {
        "publish_anyway": Param(
            None,
            type=["null", "string"],
            pattern=r"\S",
            title="Publish anyway, because",
            description="Publishes periods that fail their checks, and records this reason. Only for a single run.",
        )
    }


def backfill_parameters(zone: str, views: Sequence[str]) -> dict[str, Param]:
    """None is required, because the runs of Airflow's own backfill take their days from the timetable."""
    day: dict[str, Any] = {"type": ["null", "string"], "format": "date"}
    return {
        "from": Param(None, title="First day", description=f"A day in {zone}. Only for a single run.", **day),
        "to": Param(None, title="Last day", description="It is included. By default, the first day.", **day),
        "views": Param(
            None,
            type=["null", "array"],
            items={"type": "string", "enum": list(views)},
            examples=list(views),
            title="Views",
            description="By default, all. The backfill form sends them only with 'Override parameters' ticked.",
        ),
        **batch_parameters(),
    }


def job_arguments(job: str, given: Mapping[str, Any], known: Sequence[str], day: date | None) -> list[str]:
    """`day` is set in the runs of Airflow's own backfill. Airflow has checked the type of each known parameter."""
    for name in given.keys() - known:
        raise UsageError(f"The {job} DAG has no parameter {name}. {suggest(name, known)}")
    # Airflow hands a backfill's parameters on to later backfills of its days, and an override must not come back.
    for name in ("from", "to", "publish_anyway"):
        if day and given.get(name):
            raise UsageError(f"The parameter {name} is for manual runs. Leave it out, or trigger a single run.")
    arguments = [job]
    if job == "backfill":
        first, last = (day, day) if day else _range(given)
        arguments += ["--from", str(first), "--to", str(last)]
        arguments += [word for view in given.get("views") or () for word in ("--view", view)]
    if reason := given.get("publish_anyway"):
        arguments.append(f"--publish-anyway={reason}")
    return arguments


def _range(given: Mapping[str, Any]) -> tuple[date, date]:
    if not given.get("from"):
        raise UsageError('A manual run needs its first day. Trigger it with parameters such as {"from": "2026-03-01"}.')
    first, last = date.fromisoformat(given["from"]), date.fromisoformat(given.get("to") or given["from"])
    if first > last:
        raise UsageError(f"The parameter from ({first}) is after to ({last}). Swap them.")
    return first, last
