"""What submitting needs of HDFS and YARN: uploads, and finding and killing applications."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from twintide.core.errors import TwintideError
from twintide.core.project.folder import Project
from twintide.infra.hadoop_jvm import asking, hadoop_jvm, logged_in, staging_folder, yarn_client

log = logging.getLogger(__name__)
# Left to itself, the client waits a quarter of an hour for a ResourceManager.
_PATIENCE = {
    "spark.hadoop.yarn.resourcemanager.connect.max-wait.ms": "30000",
    "spark.hadoop.yarn.resourcemanager.connect.retry-interval.ms": "2000",
    "spark.hadoop.ipc.client.connect.max.retries": "0",
}


@dataclass(frozen=True)
class Application:
    id: str
    state: str
    tracking_url: str
    diagnostics: str
    started: int

    @property
    def ended(self) -> bool:
        return self.state in ("FINISHED", "FAILED", "KILLED")


class Hadoop:
    def __init__(self, project: Project, jvm: Any, settings: Mapping[str, str]) -> None:
        self._project, self._jvm, self._api, self._settings = project, jvm, jvm.org.apache.hadoop, settings
        with asking(project, "yarn"):
            self._conf = logged_in(jvm, {**_PATIENCE, **settings})
            self._yarn = yarn_client(jvm, self._conf)
            self._yarn.getYarnClusterMetrics()

    def upload(self, file: Path) -> str:
        """The URL of a copy in the user's own folder. YARN keeps it unpacked on each node while it is unchanged."""
        path = self._api.fs.Path
        with asking(self._project, "hdfs"):
            folder = path(staging_folder(self._jvm, self._conf, self._settings), ".twintide")
            files, target = folder.getFileSystem(self._conf), path(folder, file.name)
            if not files.exists(target):
                log.info("Uploading %s (%.1f MB).", file.name, file.stat().st_size / 1e6)
                files.mkdirs(folder)
                files.setPermission(folder, self._api.fs.permission.FsPermission("700"))
                partial = path(folder, f"{uuid4().hex}.part")
                files.copyFromLocalFile(path(self._jvm.java.io.File(str(file)).toURI()), partial)
                # HDFS renames onto no existing file, so the first of two parallel uploads stays.
                if not files.rename(partial, target):
                    files.delete(partial, False)
                if not files.exists(target):
                    raise TwintideError(f"HDFS refused to make {target.toString()}. Check the folder's permissions.")
            return str(target.toString())

    def applications(self, tag: str) -> list[Application]:
        with asking(self._project, "yarn"):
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
        with asking(self._project, "yarn"):
            self._yarn.killApplication(self._api.yarn.api.records.ApplicationId.fromString(application.id))


@contextmanager
def hadoop_client(project: Project, variables: Mapping[str, str], settings: Mapping[str, str]) -> Iterator[Hadoop]:
    with hadoop_jvm(variables) as jvm:
        yield Hadoop(project, jvm, settings)
