"""Running a project's batch jobs from Airflow 3."""

from twintide.core.errors import UsageError

try:
    import airflow.providers.apache.spark  # noqa: F401
except ModuleNotFoundError as error:
    raise UsageError(
        "The DAGs need Airflow and its Spark provider. In Twintide's folder, run `pip install '.[airflow]'`."
    ) from error
