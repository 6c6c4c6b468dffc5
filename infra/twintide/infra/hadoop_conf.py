"""Which Hadoop cluster a profile means."""

import os
from pathlib import Path

from twintide.core.errors import UsageError
from twintide.core.project.folder import PROJECT_FILE, Project
from twintide.infra.services.yarn import YARN

_VARIABLES = ("HADOOP_CONF_DIR", "YARN_CONF_DIR")


def on_stack(project: Project) -> bool:
    """Whether the profile means this machine's own cluster, where jobs are small and stay on loopback."""
    return any(Path(folder).resolve() == _stack_folder().resolve() for folder in hadoop_variables(project).values())


def _stack_folder() -> Path:
    return YARN.folder / "conf"


def hadoop_variables(project: Project) -> dict[str, str]:
    """The variables that lead a JVM to the cluster's configuration: the profile's folder, else this process's."""
    if project.profile_name == "stack" and not project.profile.spark.hadoop_conf:
        return dict.fromkeys(_VARIABLES, str(_stack_folder()))
    if chosen := project.profile.spark.hadoop_conf:
        if not (folder := project.root / chosen).is_dir():
            raise UsageError(
                f"{PROJECT_FILE}: profiles.{project.profile_name}.spark.hadoop_conf: there is no folder {folder}. "
                "Name the one that holds the cluster's core-site.xml."
            )
        return dict.fromkeys(_VARIABLES, str(folder))
    return {name: os.path.abspath(os.environ[name]) for name in _VARIABLES if os.environ.get(name)}  # noqa: PTH100


def way_to_reach(project: Project, service: str) -> str:
    """What to do when `hdfs` or `yarn` doesn't answer."""
    if on_stack(project):
        return f"Start it with `twintide stack up {service}`."
    return "Check that it runs, and that spark.hadoop_conf in the profile, or HADOOP_CONF_DIR, leads to its settings."
