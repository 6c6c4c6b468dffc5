"""HDFS and YARN through the Java client of the cluster's Spark, which knows its failover and its logins."""

import logging
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from uuid import uuid4

from py4j.java_gateway import GatewayParameters, JavaGateway
from py4j.protocol import Py4JJavaError

from twintide.core.errors import TwintideError
from twintide.core.project.folder import Project
from twintide.infra.hadoop_conf import way_to_reach

log = logging.getLogger(__name__)
# Left to itself, the client waits a quarter of an hour for a ResourceManager.
_PATIENCE = {
    "yarn.resourcemanager.connect.max-wait.ms": "30000",
    "yarn.resourcemanager.connect.retry-interval.ms": "2000",
}
_ENDED = ("FINISHED", "FAILED", "KILLED")


@dataclass(frozen=True)
class Application:
    id: str
    state: str
    tracking_url: str
    diagnostics: str
    started: int

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


class Hadoop:
    def __init__(self, project: Project, jvm: Any, settings: Mapping[str, str]) -> None:
        self._project, self._jvm, self._api = project, jvm, jvm.org.apache.hadoop
        self._staging = settings.get("spark.yarn.stagingDir")
        self._conf = self._api.yarn.conf.YarnConfiguration()
        own = {key.removeprefix("spark.hadoop."): settings[key] for key in settings if key.startswith("spark.hadoop.")}
        for key, value in (_PATIENCE | {"ipc.client.connect.max.retries": "1"} | own).items():
            self._conf.set(key, value)
        with self._asking("yarn"):
            if principal := settings.get("spark.kerberos.principal"):
                logins = self._api.security.UserGroupInformation
                logins.setConfiguration(self._conf)
                logins.loginUserFromKeytab(principal, settings.get("spark.kerberos.keytab"))
            self._yarn = self._api.yarn.client.api.YarnClient.createYarnClient()
            self._yarn.init(self._conf)
            self._yarn.start()
            self._yarn.getYarnClusterMetrics()

    def upload(self, file: Path) -> str:
        """The URL of a copy in the user's own folder. YARN keeps it unpacked on each node while it is unchanged."""
        path = self._api.fs.Path
        with self._asking("hdfs"):
            files = path(self._staging or "/").getFileSystem(self._conf)
            own = files.getHomeDirectory()
            folder = path(path(self._staging, own.getName()) if self._staging else own, ".twintide")
            target = files.makeQualified(path(folder, file.name))
            if not files.exists(target):
                log.info("Uploading %s (%.1f MB).", file.name, file.stat().st_size / 1e6)
                files.mkdirs(folder)
                files.setPermission(folder, self._api.fs.permission.FsPermission("700"))
                partial = path(folder, f"{uuid4().hex}.part")
                files.deleteOnExit(partial)
                files.copyFromLocalFile(path(self._jvm.java.io.File(str(file)).toURI()), partial)
                # HDFS renames onto no existing file, so the first of two parallel uploads stays.
                if not files.rename(partial, target) and not files.exists(target):
                    raise TwintideError(f"HDFS refused to make {target.toString()}. Check the folder's permissions.")
            return str(target.toString())

    def applications(self, tag: str) -> list[Application]:
        with self._asking("yarn"):
            tags = self._jvm.java.util.HashSet()
            tags.add(tag)
            request = self._api.yarn.api.protocolrecords.GetApplicationsRequest.newInstance()
            request.setApplicationTags(tags)
            return [
                Application(
                    each.getApplicationId().toString(),
                    each.getYarnApplicationState().toString(),
                    each.getTrackingUrl(),
                    each.getDiagnostics(),
                    each.getStartTime(),
                )
                for each in self._yarn.getApplications(request).toArray()
            ]

    def kill(self, application: Application) -> None:
        with self._asking("yarn"):
            self._yarn.killApplication(self._api.yarn.api.records.ApplicationId.fromString(application.id))

    @contextmanager
    def _asking(self, service: str) -> Iterator[None]:
        try:
            yield
        except Py4JJavaError as error:
            cause = re.split(r"\n|; For more details", error.java_exception.toString())[0].rstrip(".")
            raise TwintideError(
                f"Can't use {service.upper()}: {cause}. {way_to_reach(self._project, service)}"
            ) from None


@contextmanager
def hadoop_client(project: Project, variables: Mapping[str, str], settings: Mapping[str, str]) -> Iterator[Hadoop]:
    """Its JVM listens on loopback, asks for a token, and ends when this process does."""
    program = Path(variables["SPARK_HOME"], "bin", "spark-class")
    options = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    with ExitStack() as stack:
        errors = stack.enter_context(TemporaryFile("w+"))
        jvm = subprocess.Popen(
            [program, *options, "py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0"],
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,  # It must outlive Ctrl-C, to end the application.
        )
        stack.enter_context(jvm)
        stack.callback(jvm.terminate)
        assert jvm.stdout
        if not (port := next((line for line in jvm.stdout if line.strip().isdigit()), None)):
            errors.seek(0)
            raise TwintideError(f"{program} didn't start: {errors.read().strip()[-400:]}")
        token = jvm.stdout.readline().strip()
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=int(port), auth_token=token))
        stack.callback(gateway.close)
        yield Hadoop(project, gateway.jvm, settings)
