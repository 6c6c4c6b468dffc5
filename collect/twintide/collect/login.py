"""A server's URL and password, and errors that show neither."""

from collections.abc import Collection
from urllib.parse import unquote, urlsplit

from twintide.collect.job import Job
from twintide.core.errors import Outage, TwintideError
from twintide.core.project.collectors import Server


class Login:
    def __init__(self, job: Job, kind: str, server: Server, schemes: Collection[str] = ()) -> None:
        self._place = f"collectors.{job.name}.{kind}"
        self.url = job.reveal(server.url, f"{kind}.url")
        try:
            parts = urlsplit(self.url)
            self.host, self.port = parts.hostname or "", parts.port
            # A bare / or # in a password would leave the rest of it in the path, which servers quote in errors.
            usable = not (parts.hostname and "@" in parts.path + parts.fragment)
        except ValueError:
            usable = False
        if not usable or (schemes and not (parts.scheme in schemes and self.host)):
            form = f"{next(iter(schemes), 'DIALECT+DRIVER')}://USER@HOST:PORT/PATH"
            raise job.fault(f"{kind}.url", f"write {form}, and give the password under `password`.")
        self.user, self.path = unquote(parts.username or ""), unquote(parts.path)
        self.anonymous_url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        given = server.password
        self.password = unquote(parts.password or "") if given is None else job.reveal(given, f"{kind}.password")
        self._secrets = [text for text in (self.url, parts.query, parts.password, self.password) if text]

    def _explain(self, error: BaseException) -> str:
        text = str(error).strip() or repr(error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text.partition("\n")[0].rstrip(".")

    def outage(self, error: BaseException, way_out: str = "Check the server, and the url and password.") -> Outage:
        """Raise this and `refusal` from None, since their cause may hold a secret."""
        return Outage(f"{self._place}: {self._explain(error)}. {way_out}")

    def refusal(self, error: BaseException, way_out: str) -> TwintideError:
        return TwintideError(f"{self._place}: {self._explain(error)}. {way_out}")
