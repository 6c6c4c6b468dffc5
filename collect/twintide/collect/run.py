"""Running one of a project's collectors."""

import fcntl
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from twintide.collect.disk import make_folder
from twintide.collect.extras import extra
from twintide.collect.groups import Sink
from twintide.collect.job import Job, setting_fault
from twintide.collect.keys import Keys
from twintide.collect.listening import listen
from twintide.collect.meter import Meter
from twintide.collect.to_folder import FolderSink, landing_name
from twintide.core.errors import UsageError, suggest
from twintide.core.inputs.topics import Topics
from twintide.core.project.collectors import Collector
from twintide.core.project.folder import Project
from twintide.core.project.spec import Source

log = logging.getLogger(__name__)


def run(project: Project, name: str, topics: Topics | None, stop: Event, *, once: bool, metrics: str | None) -> None:
    if name not in project.spec.collectors:
        raise UsageError(f"There is no collector {name}. {suggest(name, project.spec.collectors)}")
    collector, meter = project.spec.collectors[name], Meter(name)
    source = project.source(collector.source)
    if collector.key and collector.key not in source.event_columns:
        fault = f"{collector.source} has no column {collector.key}. {suggest(collector.key, source.event_columns)}"
        raise setting_fault(name, "key", fault)
    if (collector.tcp or collector.udp) and not _has_lines(source):
        raise setting_fault(name, "source", "a socket is cut into lines, which binary records aren't. Use http.")
    sink: Sink
    if topics and source.kafka:
        with extra("collect-kafka"):
            from twintide.collect.to_topic import TopicSink
        keys = Keys(source, project.spec.timezone, collector.key) if collector.key else None
        sink = TopicSink(topics, source.kafka.topic, keys, meter, stop, once=once)
    else:
        sink = _folder_sink(project, name)
    states = project.root / collector.state / project.profile_name if collector.state else project.state_folder
    job = Job(name, project.root, source, states / "collectors" / name, sink, meter, stop, once)
    if metrics:
        meter.serve(metrics)
    with _turn(job, shared=collector.amqp is not None):
        if not stop.is_set():
            meter.active.set(1)
            log.info("Collecting for %s, into %s.", collector.source, sink)
            _collect(job, collector)
    log.info(meter.summary())
    if once:
        meter.require_no_stopped_file()


def _has_lines(source: Source) -> bool:
    return not (source.format.type in ("parquet", "avro") or source.format.length_prefix or source.format.record_size)


def _folder_sink(project: Project, name: str) -> FolderSink:
    collector = project.spec.collectors[name]
    source = project.source(collector.source)
    if not _has_lines(source):
        raise setting_fault(name, "source", "binary records can't land as lines. Give it a topic, and use Kafka.")
    if (sample := landing_name(project.root, source, name)) is None:
        way_out = f"Give it files: landing/{collector.source}/*, or a topic and a profile with Kafka."
        raise setting_fault(name, "source", f"{collector.source} has no local glob that takes new files. {way_out}")
    tailed = [project.root / pattern for pattern in collector.tail.files] if collector.tail else []
    sample = Path(os.path.normpath(sample))
    if any(sample.full_match(glob) or str(sample.parent) == glob for glob in map(os.path.normpath, tailed)):
        raise setting_fault(name, "tail", "this would read the files that it writes. Give the source another folder.")
    return FolderSink(project.root, source, name)


@contextmanager
def _turn(job: Job, *, shared: bool) -> Iterator[None]:
    """Of the copies that have one state folder, one works. The kernel passes the lock on however that one ends."""
    make_folder(job.state)
    with (job.state / "lock").open("a+") as lock:
        told = False
        while not job.stop.is_set():
            try:
                fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not told:
                    log.info("Another copy of %s is at work. Standing by.", job.name)
                told = True
                job.stop.wait(0.5)
        yield


def _collect(job: Job, collector: Collector) -> None:
    """Only the chosen kind's libraries are imported."""
    if collector.tail:
        from twintide.collect import tail

        tail.follow(job, collector.tail)
    elif collector.tcp:
        from twintide.collect import tcp

        listen(job, collector.tcp, socket.SOCK_STREAM, tcp.receive)
    elif collector.udp:
        from twintide.collect import udp

        listen(job, collector.udp, socket.SOCK_DGRAM, udp.receive)
    elif collector.http:
        from twintide.collect import post

        listen(job, collector.http, socket.SOCK_STREAM, post.receive)
    elif collector.database:
        with extra("collect-database"):
            from twintide.collect import database
        database.follow(job, collector.database)
    elif collector.amqp:
        with extra("collect-amqp"):
            from twintide.collect import amqp
        amqp.follow(job, collector.amqp)
    elif collector.ftp:
        from twintide.collect import ftp

        ftp.follow(job, collector.ftp)
    elif collector.sftp:
        with extra("collect-sftp"):
            from twintide.collect import sftp
        sftp.follow(job, collector.sftp)
