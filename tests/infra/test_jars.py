import hashlib
import re
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from twintide.core.errors import TwintideError, UsageError
from twintide.infra import pin
from twintide.infra.home import home
from twintide.infra.jars import fetch
from twintide.infra.maven import CENTRAL, find_repository

JAR = b"the bytes of a jar" * 1000
JAR_PATH = "/maven/org/example/demo/1.0/demo-1.0.jar"


@dataclass
class Mirror:
    url: str = ""
    files: dict[str, bytes] = field(default_factory=lambda: {JAR_PATH: JAR})
    authorizations: list[str | None] = field(default_factory=list)
    outages: int = 0


@pytest.fixture
def mirror(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Mirror]:
    """A repository on loopback that serves the one jar pinned as `demo`."""
    mirror = Mirror()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            mirror.authorizations.append(self.headers["Authorization"])
            if len(mirror.authorizations) <= mirror.outages:
                self.send_error(503)
            elif self.path not in mirror.files:
                self.send_error(404)
            else:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(mirror.files[self.path])

    (tmp_path / "demo.txt").write_text(f"# A comment\norg.example:demo:1.0 {hashlib.sha256(JAR).hexdigest()}\n")
    monkeypatch.setattr(pin, "PINS", tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mirror.url = f"http://127.0.0.1:{server.server_port}/maven"
        monkeypatch.setenv("TWINTIDE_MAVEN_URL", mirror.url)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield mirror
        server.shutdown()


def write_settings(body: str) -> None:
    settings = Path.home() / ".m2" / "settings.xml"
    settings.parent.mkdir()
    settings.write_text(f'<settings xmlns="http://maven.apache.org/SETTINGS/1.2.0">{body}</settings>')


def cached_files() -> list[Path]:
    return [path for path in home().rglob("*") if path.is_file()]


def test_a_cached_jar_costs_no_request_and_no_output(mirror: Mirror, capsys: pytest.CaptureFixture[str]) -> None:
    [jar] = fetch("demo")
    assert jar.read_bytes() == JAR
    assert capsys.readouterr().out == ""
    assert fetch("demo") == [jar]
    assert capsys.readouterr() == ("", "")
    assert len(mirror.authorizations) == 1


def test_concurrent_callers_all_get_the_whole_jar(mirror: Mirror) -> None:
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: fetch("demo")[0].read_bytes(), range(4))) == [JAR] * 4
    assert cached_files() == fetch("demo")


def test_a_brief_outage_is_ridden_out(mirror: Mirror) -> None:
    mirror.outages = 1
    assert fetch("demo")[0].read_bytes() == JAR


def test_a_jar_with_another_checksum_is_not_kept(mirror: Mirror) -> None:
    mirror.files[JAR_PATH] = JAR[:-1]
    with pytest.raises(TwintideError, match=r"org\.example:demo:1\.0 .* checksum"):
        fetch("demo")
    assert cached_files() == []


def test_a_missing_jar_is_named_and_the_password_is_not(mirror: Mirror, monkeypatch: pytest.MonkeyPatch) -> None:
    mirror.files.clear()
    monkeypatch.setenv("TWINTIDE_MAVEN_URL", mirror.url.replace("//", "//ann:secret@"))
    with pytest.raises(TwintideError, match=r"^127\.0\.0\.1:\d+ answered 404 for org\.example:demo:1\.0") as raised:
        fetch("demo")
    assert "secret" not in str(raised.value)
    assert mirror.authorizations == [f"Basic {b64encode(b'ann:secret').decode()}"]


def test_the_mirror_in_maven_settings_gets_its_credentials(mirror: Mirror, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("TWINTIDE_MAVEN_URL")
    monkeypatch.setenv("OFFICE_PASSWORD", "secret")
    write_settings(f"""
        <mirrors><mirror><id>office</id><mirrorOf>*</mirrorOf><url>{mirror.url}/</url></mirror></mirrors>
        <servers>
          <server><id>office</id><username>ann</username><password>${{env.OFFICE_PASSWORD}}</password></server>
          <server><id>other</id><username>bob</username><password>other</password></server>
        </servers>""")
    assert find_repository().url == f"{mirror.url}/"
    assert fetch("demo")[0].read_bytes() == JAR
    assert mirror.authorizations == [f"Basic {b64encode(b'ann:secret').decode()}"]


@pytest.mark.parametrize(
    ("patterns", "url"),
    [
        ([], CENTRAL),
        (["snapshots", "*,!central", "external:http:*"], CENTRAL),
        (["snapshots", "external:*", "*"], "http://127.0.0.1/1"),
        (["*", "central"], "http://127.0.0.1/1"),
    ],
)
def test_the_mirror_is_chosen_as_maven_would(patterns: list[str], url: str) -> None:
    mirrors = "".join(
        f"<mirror><mirrorOf>{pattern}</mirrorOf><url>http://127.0.0.1/{number}</url></mirror>"
        for number, pattern in enumerate(patterns)
    )
    write_settings(f"<mirrors>{mirrors}</mirrors>")
    assert find_repository().url == url


def test_broken_settings_matter_only_without_the_variable(monkeypatch: pytest.MonkeyPatch) -> None:
    write_settings("<mirrors>")
    with pytest.raises(UsageError, match=r"settings\.xml: mismatched tag"):
        find_repository()
    monkeypatch.setenv("TWINTIDE_MAVEN_URL", "http://127.0.0.1/maven")
    assert find_repository().url == "http://127.0.0.1/maven"


@pytest.mark.parametrize("name", [file.stem for file in pin.PINS.glob("*.txt")])
def test_shipped_pins_give_each_artifact_one_version_and_a_checksum(name: str) -> None:
    pins = pin.read_pins(name)
    assert len({entry.coordinates.rpartition(":")[0] for entry in pins}) == len(pins) > 0
    assert all(re.fullmatch("[0-9a-f]{64}", entry.sha256) for entry in pins)
