"""A task that sends one of the project's jobs through Airflow's Spark provider."""

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Asset, Connection, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from twintide.batch.airflow.parameters import job_arguments
from twintide.core.errors import TwintideError, UsageError
from twintide.core.project.folder import Project

if TYPE_CHECKING:
    from twintide.infra.report import Report
    from twintide.infra.submit import Submission


class _ProfileHook(SparkSubmitHook):
    """Takes from the profile what the provider looks for in a connection, without which it would assume YARN."""

    def __init__(self, job: Submission, conf: dict[str, str]) -> None:
        self._job = job
        super().__init__(
            spark_binary=job.program,
            name=job.name,
            deploy_mode=job.deploy_mode,
            yarn_queue=job.queue,
            conf=conf,
            properties_file=job.properties_file,
            application_args=list(job.arguments),
        )

    def get_connection(self, conn_id: str) -> Connection:  # type: ignore[override]
        return Connection(conn_id=conn_id, conn_type="spark", host=self._job.master)

    def submit(self, application: str = "", **kwargs: Any) -> str | None:
        """No application outlives this call."""
        try:
            # The provider's own `env_vars` would also put each variable on the command line.
            return super().submit(application, env={**os.environ, **self._job.env}, **kwargs)
        except BaseException:
            if self._submit_sp:
                self._submit_sp.kill()
                self._submit_sp.wait()
            if hadoop := self._job.hadoop:
                for each in hadoop.applications(self._job.key):
                    if not each.ended:
                        hadoop.kill(each)
            raise

    def on_kill(self) -> None:
        """This makes `submit` fail. The provider's own way needs a `yarn` program, which a worker may not have."""
        if self._submit_sp:
            self._submit_sp.terminate()


class JobOperator(SparkSubmitOperator):
    """Runs the job that `task_id` names. `views` has the asset of each view that the job can publish."""

    template_fields = ()

    def __init__(self, *, project: Project, views: Mapping[str, Asset], **kwargs: Any) -> None:
        # A retry submits anew. That is safe beside any other run, because batch runs take turns.
        super().__init__(outlets=list(views.values()), durable=False, **kwargs)
        self._project, self._views, self._killed = project, views, False

    def execute(self, context: Context) -> None:
        try:
            report = self._submit(self._arguments(context), context)
        except UsageError as error:
            raise AirflowFailException(str(error)) from None
        for line in report.messages.splitlines():
            self.log.info("%s", line)
        if report.status:
            self.log.error("%s", report.error)
            # A job that printed its results has reached a verdict, such as a failed check, and would reach it again.
            final = report.status == UsageError.exit_status or report.output
            raise (AirflowFailException if final else TwintideError)(report.error)
        if self._views:
            self._announce(json.loads(report.output)["published"], context)

    def on_kill(self) -> None:
        self._killed = True
        if self._hook:
            self._hook.on_kill()

    def _arguments(self, context: Context) -> list[str]:
        run, zone = context["dag_run"], ZoneInfo(self._project.spec.timezone)
        day = run.logical_date.astimezone(zone).date() if run.run_type == "backfill" and run.logical_date else None
        arguments = job_arguments(self.task_id, context["params"], list(self.params), day)
        return [*arguments, "--format", "json"] if self._views else arguments

    def _submit(self, arguments: list[str], context: Context) -> Report:
        from twintide.infra.submit import submission  # Too slow an import for every parse.

        with submission(self._project, arguments) as job:
            if self._killed:
                raise TwintideError("The task was stopped before it submitted its job.")
            self.application, self.conf, self._job = job.application, dict(job.conf), job
            try:
                super().execute(context)
            except AirflowException as error:
                # It says only that spark-submit failed. The job's report says why.
                self.log.warning("%s", str(error).partition("\n")[0])
            return job.report()

    def _get_hook(self) -> SparkSubmitHook:
        return _ProfileHook(self._job, self.conf or {})

    def _announce(self, published: list[dict[str, Any]], context: Context) -> None:
        """Airflow updates the assets that are a task's outlets when it ends, so drop those that didn't change."""
        changed = (context["params"].get("views") or self._views) if published else ()
        self.outlets = [asset for view, asset in self._views.items() if view in changed]
