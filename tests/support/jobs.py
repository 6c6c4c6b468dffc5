"""A project on real Spark: through its commands, or in this process to spare starting a JVM."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event
from uuid import uuid4

from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.support.world import as_tuples, write_project
from twintide.batch.run import run_batch
from twintide.batch.scope import Request
from twintide.cli.options import topics_of
from twintide.core.compiler.project import compile_project
from twintide.core.project.folder import open_project
from twintide.core.protocol.apply import apply
from twintide.core.state.objects import open_objects
from twintide.serving import connect
from twintide.spark.cluster import SparkCluster
from twintide.streaming.job import Stream


def eventually(check, seconds=120):
    for attempt in Retrying(stop=stop_after_delay(seconds), wait=wait_fixed(0.2), reraise=True):
        with attempt:
            check()


class Site:
    def __init__(self, root, profile):
        self.root, self.profile, self.name = root, profile, f"test_{uuid4().hex[:12]}"
        self._started = []

    def write(self, sources, views, **settings):
        write_project(self.root, sources, views, name=self.name, **settings)
        self.project = open_project(self.root, self.profile)
        self.objects = open_objects(self.project.address)

    def apply(self):
        compiled = compile_project(self.project)
        apply(self.objects, compiled.definitions, compiled.tables)

    def start(self, *arguments, env=None):
        command = [sys.executable, "-m", "twintide.cli", "--profile", self.profile, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self._started.append(subprocess.Popen(command, cwd=self.root, text=True, env=env, **pipes))
        return self._started[-1]

    def run(self, *arguments, status=0, env=None):
        """A command's standard output and standard error."""
        process = self.start(*arguments, env=env)
        out, err = process.communicate(timeout=900)
        assert process.returncode == status, err
        return out, err

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--format", "json")[0], parse_float=str)

    def answer(self, sql):
        return connect(self.root, self.profile).query(sql)

    def rows(self, sql):
        return as_tuples(self.answer(sql).rows)

    def await_rows(self, sql, expected):
        def check():
            assert self.rows(sql) == expected

        eventually(check)

    @contextmanager
    def cluster(self, spark):
        self.apply()
        with topics_of(self.project) as topics:
            yield SparkCluster(spark, self.project.address, self.project.archive, topics)

    def stream_once(self, spark):
        with self.cluster(spark) as cluster:
            Stream(self.objects, cluster, self.root, Event(), once=True).run()

    @contextmanager
    def streaming(self, spark):
        """A running stream, as a future that holds whatever stops it."""
        stop = Event()
        with self.cluster(spark) as cluster, ThreadPoolExecutor(1) as pool:
            try:
                yield pool.submit(Stream(self.objects, cluster, self.root, stop, once=False).run)
            finally:
                stop.set()

    def batch(self, spark):
        with self.cluster(spark) as cluster:
            return run_batch(self.objects, cluster, Request())

    def close(self):
        for process in self._started:
            process.kill()
            process.communicate()
