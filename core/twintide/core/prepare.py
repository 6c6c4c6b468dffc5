"""Bringing the store up to date before a job."""

from contextlib import suppress
from dataclasses import replace

from twintide.core.compiler.project import compile_project, with_current_tables
from twintide.core.project.folder import Project
from twintide.core.protocol.apply import apply, apply_over
from twintide.core.protocol.swap import Conflict
from twintide.core.state.objects import Objects, open_objects
from twintide.core.state.snapshot import Snapshot, read_snapshot


def reach_store(project: Project) -> Objects:
    """A store that is down at the start fails at once. Later requests wait out an outage."""
    project.address.open().read_manifest()
    return open_objects(project.address)


def prepare(project: Project) -> Snapshot:
    """Apply the whole project where that is safe, and else only its reference tables."""
    objects = reach_store(project)
    if project.shipped:
        return _fill_if_empty(objects, replace(project, root=project.shipped))
    while not project.built_in and (snapshot := read_snapshot(objects)).manifest.definitions:
        if not snapshot.definitions.tables:
            return snapshot
        compiled = with_current_tables(project.root, snapshot.definitions)
        with suppress(Conflict):
            return apply_over(snapshot, compiled.definitions, compiled.tables)
    compiled = compile_project(project)
    return apply(objects, compiled.definitions, compiled.tables)


def _fill_if_empty(objects: Objects, project: Project) -> Snapshot:
    """A submitted job can start again months later, when its copy of the project would undo newer changes."""
    while not (snapshot := read_snapshot(objects)).manifest.definitions:
        compiled = compile_project(project)
        objects.store.create()
        with suppress(Conflict):
            return apply_over(snapshot, compiled.definitions, compiled.tables)
    return snapshot
