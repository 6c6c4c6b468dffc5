"""What a collector in `twintide.yaml` can say."""

import re
from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, SecretStr, model_validator

from twintide.core.model import Model
from twintide.core.project.fields import ONE_OR_MANY, Misplaced, Texts, short_for

SECRET_KEYS = ("url", "password", "token")
"""These keep their `${NAME}` until the collector starts, and are masked wherever the project is printed or shipped."""
KINDS = ("tail", "tcp", "udp", "http", "database", "amqp", "ftp", "sftp")


def endpoint(text: str) -> tuple[str, int]:
    """The address and port to listen on. A port alone is on loopback."""
    found = re.fullmatch(r"(?:([\d.]+):|\[([\da-fA-F:.]+)\]:)?(\d{1,5})", text)
    if not found or not 0 < int(found[3]) < 1 << 16:
        raise ValueError(f"{text!r} can't be used. Write a port, or an IP address and a port, such as 0.0.0.0:5140.")
    return str(ip_address(found[1] or found[2] or "127.0.0.1")), int(found[3])


def _listenable(text: str) -> str:
    endpoint(text)
    return text


Seconds = Annotated[float, Field(gt=0, le=86_400)]


class Tail(Model):
    files: Texts = Field(min_length=1)


class Listener(Model):
    listen: Annotated[str, AfterValidator(_listenable)]
    allow: Annotated[tuple[IPvAnyNetwork, ...], ONE_OR_MANY] = ()
    spool_mb: Annotated[int, Field(ge=1)] = 1024

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (
            self.allow or getattr(self, "token", None) is not None or ip_address(endpoint(self.listen)[0]).is_loopback
        ):
            way_out = "Add allow: [NETWORK]" + ", or a token" * hasattr(self, "token")
            raise Misplaced(f"anyone who reaches {self.listen} could add records. {way_out}.", "listen")
        return self

    def admits(self, peer: str) -> bool:
        return not self.allow or any(ip_address(peer) in network for network in self.allow)


class Socket(Listener):
    syslog: Literal["message", "whole"] | None = None


class Http(Listener):
    token: SecretStr | None = None


class Server(Model):
    url: SecretStr
    password: SecretStr | None = None


class Database(Server):
    table: str
    column: str
    id: Texts = ()
    settle: Seconds = 5


class Amqp(Server):
    queue: str


class Folder(Server):
    files: Texts = ("*",)
    settle: Seconds = 10


class Ftp(Folder):
    encoding: str = "utf-8"


class Sftp(Folder):
    identity: str | None = None
    known_hosts: str | None = None


class Collector(Model):
    source: str
    key: str | None = None
    state: str | None = None
    tail: Annotated[Tail | None, BeforeValidator(lambda v: {"files": v} if isinstance(v, str | list) else v)] = None
    tcp: Annotated[Socket | None, BeforeValidator(short_for("listen"))] = None
    udp: Annotated[Socket | None, BeforeValidator(short_for("listen"))] = None
    http: Annotated[Http | None, BeforeValidator(short_for("listen"))] = None
    database: Database | None = None
    amqp: Amqp | None = None
    ftp: Ftp | None = None
    sftp: Sftp | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"say where the records come from, with exactly one of {', '.join(KINDS)}.")
        return self
