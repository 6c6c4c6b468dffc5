"""A job, made ready for spark-submit."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

from twintide.core.errors import UsageError
from twintide.core.model import fingerprint
from twintide.core.prepare import prepare
from twintide.core.project.folder import PROJECT_FILE, Project
from twintide.core.state.objects import new_key
from twintide.core.store.address import Address
from twintide.infra.bundle import link
from twintide.infra.hadoop import Hadoop, hadoop_client
from twintide.infra.hadoop_conf import hadoop_variables, on_stack
from twintide.infra.home import home
from twintide.infra.package import package
from twintide.infra.properties import write_properties
from twintide.infra.report import Report, read_report
from twintide.infra.service import LOOPBACK
from twintide.infra.settings import application_name, extended, plain_settings, yarn_settings
from twintide.infra.shipping import REPORT_KEY, is_endless, refuse_exposed_secrets, shipping_settings
from twintide.infra.spark_home import cluster_connector, cluster_settings, cluster_spark

log = logging.getLogger(__name__)
_APPLICATION = "from twintide.cli.driver import main\n\nmain()\n"


@dataclass(frozen=True)
class Submission:
    """Only the properties file holds secrets."""

    program: str
    name: str
    master: str
    deploy_mode: str
    queue: str | None
    application: str
    arguments: tuple[str, ...]
    conf: dict[str, str]
    properties_file: str
    env: dict[str, str]
    """What spark-submit itself needs, on top of this process's variables."""
    endless: bool
    """Whether the job is a stream that runs until it is stopped."""
    address: Address = field(repr=False)
    key: str
    """Of the job's report. It also tags the application."""
    hadoop: Hadoop | None = field(repr=False)

    @property
    def command(self) -> list[str]:
        options = {"master": self.master, "deploy-mode": self.deploy_mode, "name": self.name, "queue": self.queue}
        pairs = [*options.items(), ("properties-file", self.properties_file)]
        pairs += [("conf", f"{key}={value}") for key, value in self.conf.items()]
        words = (word for option, value in pairs if value for word in (f"--{option}", value))
        return [self.program, *words, self.application, *self.arguments]

    @property
    def shell_command(self) -> str:
        return shlex.join(["env", *(f"{name}={value}" for name, value in self.env.items()), *self.command])

    def report(self) -> Report:
        """What the finished job printed, and its exit status."""
        report = read_report(self.address, self.key)
        if report is None or report.status is None:
            return Report(status=1, error=f"{self.name} ended without a report. Spark's log says why.")
        return report


@contextmanager
def submission(
    project: Project, arguments: Sequence[str], *, deploy_mode: str | None = None, lasting: bool = False
) -> Iterator[Submission]:
    """`arguments` is the job's command line. A `lasting` submission can be run any time, and gives no report."""
    profile, job = project.profile, arguments[0]
    yarn, endless = profile.spark.master == "yarn", is_endless(arguments)
    if not yarn and deploy_mode == "cluster":
        raise UsageError(
            f"Cluster mode needs YARN, and the master of {project.profile_name} is {profile.spark.master}."
        )
    mode = (deploy_mode or profile.spark.deploy_mode) if yarn else "client"
    refuse_exposed_secrets(project)
    env, spark = submit_variables(project), cluster_spark(project)
    if trouble := spark.java_trouble():
        log.warning("%s", trouble)
    defaults = spark.defaults()
    connector = cluster_connector(project)
    key = new_key(prepare(project).born())
    conf = {} if lasting else {REPORT_KEY: key}
    with ExitStack() as stack:
        if yarn:
            hadoop = stack.enter_context(hadoop_client(project, env, cluster_settings(project)))
            urls = {each.kind: hadoop.upload(each.file) for each in package(project, spark, connector, tables=lasting)}
            settings = yarn_settings(project, defaults, connector, urls, cluster=mode == "cluster", endless=endless)
            settings = extended(settings, "spark.yarn.tags", [key, *[stream_tag(project)] * endless])
            if lasting and endless and mode == "cluster":
                conf["spark.yarn.submit.waitAppCompletion"] = "false"
        else:
            hadoop, settings = None, plain_settings(project, profile.spark.master, defaults, connector)
        settings |= shipping_settings(project, Path(link("project")) if mode == "cluster" else project.root, settings)
        properties = write_properties(settings, project.state_folder / "submit", job)
        if not lasting:
            stack.callback(properties.unlink)
        yield Submission(
            program=str(spark.folder / "bin" / "spark-submit"),
            name=application_name(project, job),
            master=profile.spark.master,
            deploy_mode=mode,
            queue=profile.spark.queue,
            application=str(_application()),
            # YARN would replace {{NAME}}, <CPS> and <LOG_DIR> in them. The driver decodes them.
            arguments=tuple(quote(word, safe="=") for word in arguments),
            conf=conf,
            properties_file=str(properties),
            env=env,
            endless=endless,
            address=project.address,
            key=key,
            hadoop=hadoop,
        )


def stream_tag(project: Project) -> str:
    """Marks the applications that stream into a project's store."""
    return f"twintide-stream-{fingerprint(project.spec.name, sorted(project.address.thrift))}"


def submit_variables(project: Project) -> dict[str, str]:
    master = project.profile.spark.master
    variables = cluster_spark(project).variables | hadoop_variables(project)
    if master.startswith("local") or on_stack(project):
        variables["SPARK_LOCAL_IP"] = LOOPBACK
    if master == "yarn":
        _require_cluster(project)
        variables["PYTHONPATH"] = ""  # Spark would hand this machine's to the containers.
    return variables


def _require_cluster(project: Project) -> None:
    place = f"{PROJECT_FILE}: profiles.{project.profile_name}"
    if not project.profile.hbase:
        raise UsageError(f"{place}: YARN's nodes can't share a SQLite store. Add hbase: {{thrift: HOST:9090}}.")
    if "://" not in project.archive:
        raise UsageError(
            f"{place}: the archive is a folder on this machine, which YARN's nodes can't reach. "
            "Set archive: hdfs:///PATH; or file:///PATH, if every node mounts it."
        )
    if not hadoop_variables(project):
        raise UsageError(f"{place}: set spark.hadoop_conf, or HADOOP_CONF_DIR, to the folder with yarn-site.xml.")


def _application() -> Path:
    """The script has a folder to itself, because Python imports from a script's folder first."""
    script = home() / "driver" / fingerprint(_APPLICATION) / "twintide_job.py"
    if not script.exists():
        script.parent.mkdir(parents=True, exist_ok=True)
        partial = script.with_suffix(f".{uuid4().hex}.part")
        partial.write_text(_APPLICATION)
        partial.replace(script)
    return script
