"""A job's start: reaching its servers, and starting Spark."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import TYPE_CHECKING

from twintide.cli.options import chosen, topics_of
from twintide.core.inputs.topics import Topics
from twintide.core.prepare import prepare
from twintide.core.project.folder import Project
from twintide.core.protocol.patience import OUTAGE_SECONDS, Patience
from twintide.core.state.snapshot import read_snapshot

if TYPE_CHECKING:
    from twintide.spark.cluster import SparkCluster


class Start:
    """A server that doesn't answer is waited for only where the profile is known to work.

    Otherwise the cause is more likely a wrong address, or a stack that nobody started. Any other failure this early
    is most likely a wrong setting.
    """

    def __init__(self, project: Project, stop: Event | None = None) -> None:
        self.project = project
        self._proof = project.state_folder / "started"
        known = project.shipped or (not project.built_in and self._proof.exists())
        self._patience = Patience(stop, OUTAGE_SECONDS if known else 0, mishaps=0)
        # Spark can wait so long for a queue that what this snapshot names is collected, so it isn't kept.
        snapshot = self._patience.call(lambda: prepare(project))
        self.objects, self.definitions = snapshot.objects, snapshot.definitions

    @contextmanager
    def cluster(self, job: str) -> Iterator[SparkCluster]:
        from twintide.spark.cluster import SparkCluster
        from twintide.spark.session import spark_session

        project, patiently = self.project, self._patience.call
        with topics_of(project) as topics, ExitStack() as stack:
            # A missing broker shows at once, and not after Spark has started.
            patiently(lambda: self._reach(topics))
            spark = patiently(lambda: stack.enter_context(spark_session(project, job, verbose=chosen.verbose)))
            cluster = patiently(lambda: SparkCluster(spark, project.address, project.archive, topics))
            patiently(lambda: cluster.require_archive(read_snapshot(self.objects)))
            if not project.shipped:
                self._proof.touch()
            yield cluster

    def _reach(self, topics: Topics | None) -> None:
        for source in self.definitions.sources.values():
            if topics and source.kafka:
                topics.identity(source.kafka.topic)
