"""Following log files through rotation and truncation."""

from contextlib import closing

from pydantic import TypeAdapter

from twintide.collect.disk import Position
from twintide.collect.groups import groups_of
from twintide.collect.job import Job
from twintide.collect.logs import Logs
from twintide.core.inputs.landing import Landing
from twintide.core.project.collectors import Tail
from twintide.core.state.parts import Progress


def follow(job: Job, settings: Tail) -> None:
    position = Position(job.state / "tail.json", TypeAdapter(dict[str, Progress]))

    def work() -> None:
        logs.forget_listing()
        landing = Landing(logs, job.source.but(files=settings.files), position.load() or {})
        while True:
            _take(job, landing, position)
            if _release_stopped(landing):
                _take(job, landing, position)
            job.meter.note_stopped(landing.stopped | logs.faults)
            if job.once or job.stop.wait(job.sink.interval):
                return

    with closing(Logs(job.root)) as logs:
        job.persist(work)


def _take(job: Job, landing: Landing, position: Position[dict[str, Progress]]) -> None:
    def save() -> None:
        if landing.changes:
            position.save(landing.files)
            landing.changes.clear()

    for records in landing.read(complete=False):
        for group in groups_of([records]):
            job.deliver(group, records["origin"][0].as_py())
        save()
        if job.stop.is_set():
            return
    save()


def _release_stopped(landing: Landing) -> bool:
    """Part each stopped file from its position, which the file that has those bytes then takes over, if any does.

    So a file that was truncated or replaced is read from its start, and one that is merely broken isn't.
    """
    names = landing.stopped.keys() & landing.files.keys()
    for name in names:
        progress = landing.files.pop(name)
        landing.files[f"{name} (until {progress.tail})"] = progress
    return bool(names)
