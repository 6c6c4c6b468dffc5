"""A folder on an FTP server."""

import ftplib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from twintide.collect.job import Job
from twintide.collect.login import Login
from twintide.collect.remote import Version, poll
from twintide.core.inputs.files import Unreadable
from twintide.core.project.collectors import Ftp

_TIMEOUT_SECONDS = 60


def follow(job: Job, settings: Ftp) -> None:
    login = Login(job, "ftp", settings, ("ftp",))

    @contextmanager
    def connect() -> Iterator[_Folder]:
        try:
            with closing(ftplib.FTP(timeout=_TIMEOUT_SECONDS, encoding=settings.encoding)) as client:
                client.connect(login.host, login.port or ftplib.FTP_PORT)
                client.login(login.user, login.password)
                if folder := login.path.removeprefix("/"):
                    client.cwd(folder)
                yield _Folder(client)
        except (UnicodeError, LookupError) as error:
            raise login.refusal(error, "Set `encoding` to that of the server's file names.") from None
        except ftplib.all_errors as error:
            raise login.outage(error) from None

    poll(job, settings, connect)


@dataclass(frozen=True)
class _Folder:
    client: ftplib.FTP

    def versions(self, wanted: Callable[[str], bool]) -> dict[str, Version]:
        """By the commands that nearly all servers have, as many lack MLSD."""
        names, found = self.client.nlst(), {}
        self.client.voidcmd("TYPE I")
        for name in filter(wanted, names):
            try:
                found[name] = self.client.size(name) or 0, self.client.voidcmd(f"MDTM {name}")[4:]
            except ftplib.error_perm as error:
                # 550 is the answer for a subfolder, and for a file that has just gone.
                if not str(error).startswith("550"):
                    raise
        return found

    def download(self, name: str, file: BinaryIO) -> None:
        try:
            self.client.retrbinary(f"RETR {name}", file.write, 1 << 20)
        except ftplib.error_perm as error:
            raise Unreadable(f"{name} can't be downloaded: {error}") from None
