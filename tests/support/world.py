"""A whole project in one process: send, commit, fold, seal, batch and read, each as one call."""

import json
from functools import partial

import yaml

from tests.support.memory import LocalCluster, MemoryLog, MemoryStore
from twintide.batch.run import run_batch
from twintide.batch.scope import Request
from twintide.core.compiler.project import compile_project
from twintide.core.kernel.run import gather
from twintide.core.project.folder import open_project
from twintide.core.protocol.apply import apply
from twintide.core.protocol.chores import catch_up
from twintide.core.protocol.collect import GRACE_MS, collect
from twintide.core.protocol.commit import Writer
from twintide.core.protocol.fold import fold
from twintide.core.protocol.gaps import require_whole
from twintide.core.protocol.seal import seal
from twintide.core.state.objects import Objects, now
from twintide.core.state.parts import Range
from twintide.core.state.snapshot import read_snapshot
from twintide.serving import Reader
from twintide.serving.status import status
from twintide.streaming.files import FileFeed
from twintide.streaming.tasks import source_task


def events_source(columns, **settings):
    """A JSON source on the topic `events`, whose time is `ts`."""
    usual = {"kafka": {"topic": "events"}, "format": "json", "time": "ts"}
    return {**usual, "columns": {"ts": "timestamp", **columns}, **settings}


def write_project(root, sources, views, view_settings=None, **settings):
    (root / "views").mkdir(parents=True, exist_ok=True)
    spec = {"name": "test", "sources": sources, "views": view_settings or {}, **settings}
    (root / "twintide.yaml").write_text(yaml.safe_dump(spec, sort_keys=False, allow_unicode=True))
    for old in (root / "views").iterdir():
        old.unlink()
    for name, sql in views.items():
        (root / "views" / f"{name}.sql").write_text(sql)


def commit_topic(writer, cluster, source):
    """What the stream does with a micro-batch, with `cluster.log` in Kafka's place."""
    snapshot = writer.snapshot
    extent = cluster.log.extent(snapshot.definitions.sources[source].kafka.topic)
    start = require_whole(snapshot, source, extent).offsets
    offsets, born = Range(topic=extent.topic, topic_id=extent.topic_id, start=start, end=extent.latest), snapshot.born()
    task = partial(source_task, snapshot.manifest.definitions, source, born)
    return writer.commit(gather(cluster.map(task, cluster.deal(cluster.log.read(offsets)))), born, {source: offsets})


class World:
    def __init__(self, root, sources, views, store=None, **settings):
        self.root = root
        self.time = now()
        self.store, self.log = store or MemoryStore(), MemoryLog()
        self.objects = Objects(self.store, cache_bytes=0, clock=lambda: self.time)
        self.cluster = LocalCluster(self.objects, self.log)
        self.reader = Reader(self.objects)
        self._project = {"sources": sources, "views": views, **settings}
        self.apply()

    def apply(self, discard=False, **changes):
        """Replace `sources`, `views` or any other top-level key, read the reference tables again, and go live."""
        self._project |= changes
        write_project(self.root, **self._project)
        compiled = compile_project(open_project(self.root, "local"))
        apply(self.objects, compiled.definitions, compiled.tables, discard=discard)

    def send(self, *records, topic="events", part=0, header=None):
        """A dict is sent as JSON; bytes and None as they are."""
        for record in records:
            self.log.append(topic, json.dumps(record).encode() if isinstance(record, dict) else record, part, header)

    def commit(self, *records, complete=True):
        """Send any records, and commit all that waits in topics and files."""
        self.send(*records)
        writer = Writer.claim(self.objects)
        for name, source in writer.snapshot.definitions.sources.items():
            if source.kafka:
                commit_topic(writer, self.cluster, name)
            if source.files:
                list(FileFeed(writer, self.cluster, self.root, name).commits(complete=complete))
        writer.release()

    def fold(self):
        return fold(self.objects, self.cluster)

    def seal(self):
        return seal(self.objects, self.cluster)

    def collect(self):
        """One pass of garbage collection, after a grace period."""
        self.time += GRACE_MS + 1
        return collect(self.objects, self.cluster)

    def upkeep(self):
        catch_up(self.objects, self.cluster)

    def batch(self, days=None, views=(), waiver=None):
        return run_batch(self.objects, self.cluster, Request(days, views, waiver))

    def snapshot(self):
        return read_snapshot(self.objects)

    def counts(self, source="events"):
        found = status(self.snapshot())["sources"][source]
        return {name: found[name] for name in ("read", "accepted", "duplicate", "rejected")}

    def rows(self, sql, **params):
        """The answer as tuples."""
        return as_tuples(self.reader.query(sql, params).rows)


def as_tuples(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))
