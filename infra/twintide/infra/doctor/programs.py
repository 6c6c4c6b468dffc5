"""Checking what is installed on this machine: Java, Spark, its Kafka connector and Great Expectations."""

import os
from functools import partial
from importlib import metadata

from twintide.core.project.folder import Project
from twintide.infra.doctor.finding import Checks, Findings, failed, ok, unused, warning
from twintide.infra.java import find_java, major_version
from twintide.infra.spark_home import cluster_connector, cluster_spark, own_spark

_CONNECTOR, _EXPECTATIONS = "kafka connector", "great expectations"
_NEWEST_SPARK = 4


def checks(project: Project) -> Checks:
    found: Checks = {"java": _java, "spark": partial(_spark, project)}
    if project.profile.kafka:
        found[_CONNECTOR] = partial(_connector, project)
    else:
        found |= unused(_CONNECTOR, "The profile has no Kafka.")
    if any(source.checks for source in project.spec.sources.values()) or any(
        view.checks for view in project.spec.views.values()
    ):
        return found | {_EXPECTATIONS: _expectations}
    return found | unused(_EXPECTATIONS, "The project has no checks.")


def _java() -> Findings:
    java = find_java()
    yield ok("java", str(java), str(major_version(java)))


def _spark(project: Project) -> Findings:
    spark, own = cluster_spark(project), own_spark()
    program = spark.folder / "bin" / "spark-submit"
    if not os.access(program, os.X_OK):
        yield failed("spark", f"{program} is missing or can't be run. Install this Spark again.", spark.version)
    elif spark.line[0] > _NEWEST_SPARK:
        yield failed("spark", f"{program} is too new. Name a Spark 3.5 or 4.x as spark.home.", spark.version)
    elif trouble := spark.java_trouble():
        yield warning("spark", trouble, spark.version)
    else:
        other = f" Jobs that aren't submitted run on pyspark {own.version}." * (own != spark)
        yield ok("spark", f"`twintide submit` runs {program}.{other}", spark.version)


def _connector(project: Project) -> Findings:
    if jars := cluster_connector(project):
        version = next(jar.parent.name for jar in jars if jar.name.startswith("spark-sql-kafka"))
        yield ok(_CONNECTOR, "Twintide brings it.", version)
    else:
        yield ok(_CONNECTOR, "Spark has its own, or its settings name one.")


def _expectations() -> Findings:
    try:
        yield ok(_EXPECTATIONS, "Installed.", metadata.version("great-expectations"))
    except metadata.PackageNotFoundError:
        way_out = "Install it: pip install 'great-expectations>=1.24,<2'"
        yield failed(_EXPECTATIONS, f"The project has checks, and this environment can't run them. {way_out}")
