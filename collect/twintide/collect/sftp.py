"""A folder on an SFTP server."""

import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import paramiko

from twintide.collect.job import Job
from twintide.collect.login import Login
from twintide.collect.remote import Version, poll
from twintide.core.inputs.files import Unreadable
from twintide.core.project.collectors import Sftp

_TIMEOUT_SECONDS = 60


def follow(job: Job, settings: Sftp) -> None:
    """The server's key must be known beforehand."""
    login = Login(job, "sftp", settings, ("sftp",))
    for key, name in {"identity": settings.identity, "known_hosts": settings.known_hosts}.items():
        if name and not (job.root / name).is_file():
            raise job.fault(f"sftp.{key}", f"there is no file {name}. Correct the path.")
    implicit = not (settings.identity or login.password)

    @contextmanager
    def connect() -> Iterator[_Folder]:
        try:
            with paramiko.SSHClient() as client:
                client.load_system_host_keys(settings.known_hosts and str(job.root / settings.known_hosts))
                client.connect(
                    login.host,
                    login.port or 22,
                    login.user or None,
                    login.password or None,
                    key_filename=settings.identity and str(job.root / settings.identity),
                    look_for_keys=implicit,
                    allow_agent=implicit,
                    timeout=_TIMEOUT_SECONDS,
                )
                files = client.open_sftp()
                files.get_channel().settimeout(_TIMEOUT_SECONDS)
                files.chdir(login.path or ".")
                yield _Folder(files)
        except (paramiko.SSHException, paramiko.SFTPError, OSError, EOFError) as error:
            if isinstance(error, paramiko.BadHostKeyException) or "known_hosts" in str(error):
                raise login.refusal(error, "Verify the server's key, and put it into known_hosts.") from None
            raise login.outage(error) from None

    poll(job, settings, connect)


@dataclass(frozen=True)
class _Folder:
    client: paramiko.SFTPClient

    def versions(self, wanted: Callable[[str], bool]) -> dict[str, Version]:
        files = (each for each in self.client.listdir_attr() if stat.S_ISREG(each.st_mode or 0))
        return {each.filename: (each.st_size, str(each.st_mtime)) for each in files if wanted(each.filename)}

    def download(self, name: str, file: BinaryIO) -> None:
        try:
            self.client.getfo(name, file, max_concurrent_prefetch_requests=64)
        except (FileNotFoundError, PermissionError) as error:
            raise Unreadable(f"{name} can't be downloaded: {error.strerror}.") from None
