"""Twintide, with its default settings on two cores. The time includes sealing and folding."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from uuid import uuid4

import happybase
import pyarrow as pa
from pyspark.sql import SparkSession

from benchmarks.workload import PROJECT, Consume, check_rows
from twintide.cli.options import topics_of
from twintide.core.compiler.project import compile_project
from twintide.core.project.folder import Project, open_project
from twintide.core.protocol.apply import apply
from twintide.core.state.objects import open_objects
from twintide.infra.service import LOOPBACK
from twintide.infra.services.hbase import THRIFT_PORT
from twintide.serving import Reader
from twintide.spark.cluster import SparkCluster
from twintide.spark.session import spark_session
from twintide.streaming.job import Stream


@contextmanager
def engine() -> Iterator[Consume]:
    with _project("none") as project, spark_session(project, "benchmark") as spark:
        yield partial(_consume, spark)


@contextmanager
def _project(topic: str) -> Iterator[Project]:
    os.environ.update(BENCH_NAME=f"bench_{uuid4().hex[:8]}", BENCH_TOPIC=topic)
    with TemporaryDirectory() as folder:
        yield open_project(shutil.copytree(PROJECT, Path(folder, "signal")), "stack")


def _consume(spark: SparkSession, topic: str, expected: Mapping[str, pa.Table]) -> float:
    with _project(topic) as project, topics_of(project) as topics:
        objects, compiled = open_objects(project.address), compile_project(project)
        apply(objects, compiled.definitions, compiled.tables)
        try:
            cluster = SparkCluster(spark, project.address, project.archive, topics)
            started = time.perf_counter()
            Stream(objects, cluster, project.root, Event(), once=True).run()
            seconds = time.perf_counter() - started
            for view, right in expected.items():
                check_rows(view, Reader.at(project.address).view(view).rows, right)
        finally:
            with closing(happybase.Connection(LOOPBACK, THRIFT_PORT)) as hbase:
                hbase.delete_table(f"twintide_{project.spec.name}", disable=True)
    return seconds
