"""Which Maven repository to download from: the user's mirror, else Maven Central."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

from twintide.core.errors import UsageError

CENTRAL = "https://repo.maven.apache.org/maven2"


@dataclass(frozen=True)
class Repository:
    url: str = field(repr=False)
    credentials: tuple[str, str] | None = field(default=None, repr=False)

    @property
    def host(self) -> str:
        """The name to use in messages, since the URL may hold a password."""
        return urlsplit(self.url).netloc.rpartition("@")[2]


def find_repository() -> Repository:
    if url := os.environ.get("TWINTIDE_MAVEN_URL"):
        return _checked(Repository(url), "TWINTIDE_MAVEN_URL")
    settings = Path.home() / ".m2" / "settings.xml"
    if settings.is_file() and (mirror := _mirror_of_central(settings)):
        return _checked(mirror, str(settings))
    return Repository(CENTRAL)


def _checked(repository: Repository, place: str) -> Repository:
    if not repository.url.startswith(("http://", "https://")):
        raise UsageError(f"{place}: the mirror isn't an http or https URL. Set TWINTIDE_MAVEN_URL to one.")
    return repository


def _mirror_of_central(settings: Path) -> Repository | None:
    try:
        root = ElementTree.parse(settings).getroot()
    except ElementTree.ParseError as error:
        raise UsageError(f"{settings}: {error}. Repair it, or set TWINTIDE_MAVEN_URL.") from error
    mirrors = [mirror for mirror in root.iterfind("{*}mirrors/{*}mirror") if _covers_central(mirror)]
    if not mirrors:
        return None
    # As in Maven, a mirror of exactly `central` beats an earlier wildcard.
    mirror = min(mirrors, key=lambda mirror: _text(mirror, "mirrorOf") != "central")
    credentials = {
        _text(server, "id"): (_text(server, "username"), _text(server, "password"))
        for server in root.iterfind("{*}servers/{*}server")
        if _text(server, "username")
    }
    return Repository(_text(mirror, "url"), credentials.get(_text(mirror, "id")))


def _covers_central(mirror: ElementTree.Element) -> bool:
    patterns = {pattern.strip() for pattern in _text(mirror, "mirrorOf").split(",")}
    return "!central" not in patterns and not patterns.isdisjoint({"central", "*", "external:*"})


def _text(parent: ElementTree.Element, tag: str) -> str:
    """A child's text, with Maven's `${env.NAME}` filled in."""
    text = parent.findtext(f"{{*}}{tag}", "").strip()
    return re.sub(r"\$\{env\.(\w+)}", lambda found: os.environ.get(found[1], ""), text)
