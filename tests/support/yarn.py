"""Looking at a project's applications on the stack's YARN, and at their processes."""

import getpass
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from twintide.infra.home import home
from twintide.infra.services.yarn import YARN

APPS = f"{YARN.url}/ws/v1/cluster/apps"
OLDER_SPARK = "3.5.10"


def older_spark():
    """The oldest line of Spark that Twintide supports, installed once."""
    folder = home() / "test-spark" / OLDER_SPARK
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as work:
            subprocess.run([sys.executable, "-m", "venv", f"{work}/venv"], check=True)
            options = ["--quiet", "--no-deps", "--no-compile", "--target", f"{work}/target"]
            subprocess.run([f"{work}/venv/bin/pip", "install", *options, f"pyspark=={OLDER_SPARK}"], check=True)
            Path(work, "target").rename(folder)
    return folder / "pyspark"


def older_java():
    """The Java that the older Spark needs."""
    found = sorted(Path("/usr/lib/jvm").glob("*-17-*/bin/java"))
    assert found, "Install Java 17 beside the default, such as Debian's openjdk-17-jre-headless."
    return found[0].resolve().parent.parent


def applications(project):
    found = httpx.get(APPS, timeout=60, trust_env=False).json()["apps"] or {}
    own = [each for each in found.get("app", []) if each["name"].startswith(f"twintide-{project}-")]
    return sorted(own, key=lambda each: each["startedTime"])


def kill_applications(project):
    for each in applications(project):
        if each["finalStatus"] == "UNDEFINED":
            url, user = f"{APPS}/{each['id']}/state", {"user.name": getpass.getuser()}
            httpx.put(url, params=user, json={"state": "KILLED"}, timeout=60, trust_env=False).raise_for_status()


def container_logs(application):
    return [path for path in (YARN.folder / "data" / "logs" / application).rglob("*") if path.is_file()]


@dataclass(frozen=True)
class Process:
    pid: int
    program: Path
    arguments: list[str]
    environment: dict[str, str]
    mapped: set[str]

    @property
    def listens_on(self):
        """Addresses as the kernel writes them: in hexadecimal, with the bytes of each word reversed."""
        sockets = set()
        for descriptor in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                sockets.add(str(descriptor.readlink()))
        tables = filter(Path.exists, [Path("/proc/net/tcp"), Path("/proc/net/tcp6")])
        rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
        return {row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


def processes(application):
    """Those that run in the application's containers."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if application in (folder / "cwd").readlink().parts:
                arguments, variables = ((folder / name).read_text().split("\0") for name in ("cmdline", "environ"))
                maps = (line.split(maxsplit=5)[5:] for line in (folder / "maps").read_text().splitlines())
                environment = dict(each.split("=", 1) for each in variables if "=" in each)
                mapped = {path for paths in maps for path in paths if path.startswith("/")}
                found.append(Process(int(folder.name), (folder / "exe").readlink(), arguments, environment, mapped))
    return found
