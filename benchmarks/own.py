"""Twintide, with its default settings on two cores."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from threading import Event
from typing import Any, Self
from uuid import uuid4

import yaml
from pyspark.sql import SparkSession

from benchmarks.workload import Workload
from tests.support.servers import drop_store
from twintide.batch.run import run_batch
from twintide.batch.scope import Request
from twintide.cli.options import topics_of
from twintide.core.prepare import prepare
from twintide.core.project.folder import Project, open_project
from twintide.core.state.objects import open_objects
from twintide.serving import Reader
from twintide.spark.cluster import SparkCluster
from twintide.spark.session import spark_session
from twintide.streaming.job import Stream

_LOCAL = {"archive": ".twintide/archive", "spark": {"master": "local[2]"}}


@contextmanager
def session() -> Iterator[SparkSession]:
    with (
        Twintide(Workload(Path(__file__).with_name("signal"), ()), "none") as empty,
        spark_session(empty.project, "benchmark") as spark,
    ):
        yield spark


class Twintide:
    """From a topic to HBase; without a topic, from the workload's files on the embedded default."""

    def __init__(self, workload: Workload, topic: str | None, profile: dict[str, Any] = _LOCAL) -> None:
        self.root, self.name = Path(mkdtemp(prefix="twintide-bench-")), f"bench_{uuid4().hex[:8]}"
        self.profile = "stack" if topic else None
        shutil.copytree(workload.project / "views", self.root / "views")
        spec = workload.spec | {"name": self.name, "profiles": {"stack": profile}}
        source = spec["sources"][workload.source]
        source |= {"kafka": {"topic": topic}} if topic else {"files": list(map(str, workload.files))}
        (self.root / "twintide.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))

    def __enter__(self) -> Self:
        prepare(self.project)
        return self

    def __exit__(self, *error: object) -> None:
        _reader.cache_clear()
        if self.profile:
            drop_store(self.name)
        shutil.rmtree(self.root)

    @property
    def project(self) -> Project:
        return open_project(self.root, self.profile)

    @property
    def reader(self) -> Reader:
        return _reader(self)

    def consume(self, spark: SparkSession) -> None:
        """Sealing and folding are part of it."""
        with self._cluster(spark) as cluster:
            Stream(open_objects(self.project.address), cluster, self.root, Event(), once=True).run()

    def follow(self, spark: SparkSession, stop: Event) -> None:
        with self._cluster(spark) as cluster:
            Stream(open_objects(self.project.address), cluster, self.root, stop, once=False).run()

    def recompute(self, spark: SparkSession, days: tuple[date, date] | None = (date.min, date.max)) -> None:
        """Without days, what is dirty."""
        with self._cluster(spark) as cluster:
            outcome = run_batch(open_objects(self.project.address), cluster, Request(days))
        assert outcome.published and not outcome.problems

    def row(self, view: str, key: dict[str, Any]) -> dict[str, Any] | None:
        return next(iter(self.reader.view(view, where=key).rows.to_pylist()), None)

    def check(self, workload: Workload) -> None:
        for view in workload.views:
            workload.check(view, self.reader.view(view).rows)

    @contextmanager
    def _cluster(self, spark: SparkSession) -> Iterator[SparkCluster]:
        project = self.project
        with topics_of(project) as topics:
            yield SparkCluster(spark, project.address, project.archive, topics)


@cache
def _reader(deployment: Twintide) -> Reader:
    return Reader.at(deployment.project.address)
