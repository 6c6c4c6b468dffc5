"""How a submitted job learns its project: through Spark's settings, which only their owner can read."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from twintide.core.errors import UsageError
from twintide.core.model import Model
from twintide.core.project.document import read_text
from twintide.core.project.folder import PROJECT_FILE, Project
from twintide.core.project.spec import Spec

PROJECT_KEY = "spark.twintide.secret.project"
REPORT_KEY = "spark.twintide.report"
_REDACTION, _USUALLY_REDACTED = "spark.redaction.regex", "(?i)secret|password|token|access[.]?key"
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Spark puts these into a container's environment, which YARN logs, or on a command line.
_EXPOSED = re.compile(r"spark\.(executorEnv\.|yarn\.appMasterEnv\.|.*\.(extra|default)JavaOptions$)")


class Shipment(Model):
    """A project with its variables filled in, and only the profile in use."""

    root: Path
    spec: Spec
    profile: str
    built_in: bool
    shipped: Path

    def project(self) -> Project:
        profile = self.spec.profiles[self.profile]
        return Project(self.root, self.spec, self.profile, profile, self.built_in, self.shipped.absolute())


def is_endless(arguments: Sequence[str]) -> bool:
    """Whether a job's command line is that of a stream that runs until it is stopped."""
    return arguments[0] == "stream" and "--once" not in arguments


def shipping_settings(project: Project, shipped: Path, settings: Mapping[str, str]) -> dict[str, str]:
    """`shipped` is where the driver finds the views and tables."""
    profile = project.profile.but(spark=project.profile.spark.but(conf={}))
    spec = project.spec.but(profiles={project.profile_name: profile})
    shipment = Shipment(
        root=project.root, spec=spec, profile=project.profile_name, built_in=project.built_in, shipped=shipped
    )
    hidden = [settings.get(_REDACTION, _USUALLY_REDACTED), *map(re.escape, [PROJECT_KEY, *_secret_keys(project)])]
    return {PROJECT_KEY: shipment.model_dump_json(exclude_defaults=True), _REDACTION: "|".join(hidden)}


def refuse_exposed_secrets(project: Project) -> None:
    for key in filter(_EXPOSED.match, _secret_keys(project)):
        raise UsageError(
            f"{PROJECT_FILE}: profiles.{project.profile_name}.spark.conf: {key} has a ${{variable}}, and Spark shows "
            "that setting in logs or lists of processes. Put a secret under another key; write any other value out."
        )


def _secret_keys(project: Project) -> list[str]:
    """The keys of the profile's Spark settings that take their value from the environment."""
    events = yaml.parse(read_text(project.root / PROJECT_FILE, PROJECT_FILE))
    written = (event.value for event in events if isinstance(event, yaml.ScalarEvent) and "${" in event.value)
    filled = {_VARIABLE.sub(lambda found: os.environ.get(found[1], ""), text) for text in written}
    return [key for key, value in project.profile.spark.conf.items() if value in filled]
