"""Asking `doctor` about a project."""

from tests.support.world import events_source, write_project
from twintide.core.project.folder import open_project
from twintide.infra.doctor.examine import run


def project_with(root, profile, name="test", **source):
    """A project whose profile `prod` is `profile`."""
    write_project(root, {"events": events_source({}, **source)}, {}, name=name, profiles={"prod": profile})
    return open_project(root, "prod")


def findings(system, project):
    """The status and the detail of each of a system's checks."""
    return {finding.check: (finding.status, finding.detail) for finding in run(system.checks(project))}


def assert_found(found, check, status, *words):
    assert check in found, found
    assert found[check][0] == status, found
    assert [word for word in words if word not in found[check][1]] == [], found[check]
