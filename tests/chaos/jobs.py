"""The stream and one batch run after another, as a supervisor and a scheduler would keep them. Nothing is retried."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from tests.chaos.processes import Process, kill, until
from tests.chaos.workload import VIEWS, source
from tests.support.world import write_project
from twintide.infra.spark_home import own_spark

STREAM, BATCH = "cluster", "embedded"
"""Profiles. The stream's executor is a JVM of its own."""
DISPLACED = "Another stream has started"
_PAUSE_SECONDS = 3
_CHECKOUT = Path(__file__).parents[2]


class Job:
    def __init__(self, command, log, environment):
        self.log = log
        with log.open("w") as output:
            # When a shell leaves a group that has a frozen process, the kernel hangs up on that whole group.
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=_CHECKOUT,
                process_group=0,
            )
        self.process = Process.of(self._child.pid)
        self.doomed = False
        """Whether the run means it to fail."""
        self._known = set()

    @property
    def status(self):
        return self._child.poll()

    def said(self, words):
        return self.log.read_text().count(words)

    def family(self):
        self._known.update(found := self.process.family())
        return found

    def driver(self):
        """Its Python process, and its JVM if that has started."""
        return [self.process, *self.process.children()]

    def executors(self):
        return [each for each in self.family() if "CoarseGrainedExecutorBackend" in each.command]

    def busy_workers(self):
        """All its Python workers, if one is at work."""
        jvms = self.executors() or self.process.children()
        workers = [worker for jvm in jvms for daemon in jvm.children() for worker in daemon.children()]
        return workers if any(worker.state == "R" for worker in workers) else []

    def close(self):
        self.family()
        kill(self._known)
        self._child.wait()


class Jobs:
    def __init__(self, servers, root, project, plant=None):
        self.root, self.scratch = root, root / "tmp"
        self.scratch.mkdir(parents=True)
        write_project(root, {"events": source(project)}, VIEWS, name=project, profiles=self._profiles(servers))
        self._environment = os.environ | {
            "TMPDIR": str(self.scratch),
            "SPARK_CONF_DIR": str(self._spark_conf()),
            "CHAOS_PLANT": plant or "",
        }
        self._all, self._lock = [], threading.Lock()
        self.batches = []
        self._done = threading.Event()
        self._scheduler = threading.Thread(target=self._schedule, daemon=True)
        self.start_stream()

    def start_stream(self):
        self.stream = self.start(STREAM, "stream")

    def start_batch(self):
        self.batches.append(job := self.start(BATCH, "batch"))
        return job

    def start(self, profile, *arguments):
        command = [sys.executable, "-m", "tests.chaos.hurried", "--project", self.root, "--profile", profile]
        with self._lock:
            log = self.root / f"{len(self._all):03}-{arguments[0]}.log"
            self._all.append(job := Job([*command, *arguments], log, self._environment))
        return job

    def schedule_batches(self):
        self._scheduler.start()

    def end_batches(self):
        self._done.set()
        until(lambda: not self._scheduler.is_alive() and not self._running_batches(), "the last batch run to end")

    def recomputing(self):
        """A batch run that holds the pin, if there is one."""
        return next((job for job in self._running_batches() if job.said("Recomputing") > job.said("Published")), None)

    def stop_stream(self):
        self.stream.process.signal(signal.SIGTERM)
        until(lambda: self.stream.status is not None, "the stream to stop")

    def deaths(self):
        """Why each job failed that should not have."""
        return [
            f"{job.log.name} ended by itself with status {job.status}: {job.log.read_text().splitlines()[-1:]}"
            for job in self._all
            if job.status and not job.doomed
        ]

    def close(self):
        self._done.set()
        with self._lock:
            for job in self._all:
                job.doomed |= job.status is None
                job.close()

    def _running_batches(self):
        return [job for job in self.batches if job.status is None]

    def _schedule(self):
        while not self._done.is_set():
            if not self._running_batches():
                self.start_batch()
            self._done.wait(_PAUSE_SECONDS)

    def _profiles(self, servers):
        shared = {
            "kafka": {"bootstrap": servers.kafka.address},
            "hbase": {"thrift": [relay.address for relay in servers.gateways.values()]},
            "archive": f"{servers.hdfs}/twintide",
        }
        conf = {"spark.driver.memory": "1g", "spark.local.dir": str(self.scratch), "spark.hadoop.dfs.replication": "1"}
        jars = os.pathsep.join(map(str, own_spark().connector({})))
        connector = {f"spark.{side}.extraClassPath": jars for side in ("driver", "executor")}
        return {
            STREAM: {**shared, "spark": {"master": "local-cluster[1,2,1024]", "conf": conf | connector}},
            BATCH: {**shared, "spark": {"master": "local[2]", "conf": conf}},
        }

    def _spark_conf(self):
        """A local cluster works inside SPARK_HOME, so the run has one of its own, made of links."""
        (conf := self.root / "spark" / "conf").mkdir(parents=True)
        for name in ("bin", "jars", "python"):
            (conf.parent / name).symlink_to(own_spark().folder / name)
        (conf / "spark-env.sh").write_text(f"export SPARK_HOME='{conf.parent}'\n")
        return conf
