"""The DAG factory. It reads only the project's folder, because Airflow calls it at every parse."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param

from twintide.batch.airflow.operator import JobOperator
from twintide.batch.airflow.parameters import backfill_parameters, batch_parameters
from twintide.batch.airflow.timetable import DaysAskedFor
from twintide.core.project.folder import open_project

_TASK_DEFAULTS = {
    "retries": 2,
    "retry_delay": timedelta(minutes=2),
    # A backfill ignores the DAG's limit on runs, and a job that waits for another's pin holds its containers.
    "max_active_tis_per_dag": 1,
}
# These jobs take no days, so a backfill of them would seem to succeed and recompute nothing.
_NO_BACKFILL = ("scheduled", "manual", "operator_triggered", "asset_materialization")
_BACKFILL_NOTES = """
**Trigger → Backfill** makes a run for each day. To repeat days that an earlier backfill covered, choose *All Runs*.

**Trigger → Single Run** recomputes a range in one job, and takes the days as parameters.
"""


class ProjectDags(NamedTuple):
    batch: DAG
    backfill: DAG
    upkeep: DAG


def view_asset(project: str, view: str) -> Asset:
    """Updated when a batch run or a backfill has published. Other DAGs can take it as their `schedule`."""
    return Asset(name=f"{project}.{view}", uri=f"twintide://{project}/{view}", group="twintide")


def project_dags(
    folder: str | Path,
    profile: str | None = None,
    *,
    batch_cron: str = "10 * * * *",
    upkeep_cron: str = "40 */6 * * *",
    default_args: Mapping[str, Any] | None = None,
) -> ProjectDags:
    """Make and register a project's DAGs. The schedules follow its zone, and `default_args` reach every task."""
    project = open_project(folder, profile)
    name, zone = project.spec.name, project.spec.timezone
    assets = {view: view_asset(name, view) for view in project.views()}

    def dag(job: str, params: dict[str, Param], views: dict[str, Asset], **settings: Any) -> DAG:
        with DAG(
            f"{name}_{job}",
            params=params,
            catchup=False,
            max_active_runs=1,
            default_args={**_TASK_DEFAULTS, **(default_args or {})},
            tags={"twintide", name},
            **settings,
        ) as made:
            JobOperator(task_id=job, project=project, views=views)
        return made

    return ProjectDags(
        batch=dag(
            "batch",
            batch_parameters(),
            assets,
            description="Recomputes whatever is dirty, and publishes it",
            schedule=CronTriggerTimetable(batch_cron, timezone=zone),
            allowed_run_types=_NO_BACKFILL,
        ),
        backfill=dag(
            "backfill",
            backfill_parameters(zone, list(assets)),
            assets,
            description="Recomputes chosen days from the raw archive",
            doc_md=_BACKFILL_NOTES,
            schedule=DaysAskedFor(zone),
            # It starts nothing by itself, and a backfill of a paused DAG would wait without a word.
            is_paused_upon_creation=False,
        ),
        upkeep=dag(
            "upkeep",
            {},
            {},
            description="Seals, folds, expires, compacts and collects garbage",
            schedule=CronTriggerTimetable(upkeep_cron, timezone=zone),
            allowed_run_types=_NO_BACKFILL,
        ),
    )
