"""Finding a Java that can run Spark and the stack's servers."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from twintide.core.errors import TwintideError

OLDEST = 17
"""Clusters with Spark 3.5 can have no newer one."""
_WAY_OUT = "Install Java 25, or point JAVA_HOME at it."


def find_java() -> Path:
    """The `java` program under JAVA_HOME, else the one on the PATH: the same choice that Spark makes."""
    java_home = os.environ.get("JAVA_HOME")
    found = shutil.which("java", path=Path(java_home, "bin") if java_home else None)
    if found is None:
        place = f"under JAVA_HOME ({java_home})" if java_home else "on the PATH"
        raise TwintideError(f"There is no java {place}. {_WAY_OUT}")
    java = Path(found).resolve()
    if (version := major_version(java)) < OLDEST:
        raise TwintideError(f"{java} is Java {version}. {_WAY_OUT}")
    return java


def major_version(java: Path) -> int:
    # Reading the installation's `release` file saves starting a JVM; version managers' shims have none.
    release = java.parent.parent / "release"
    stated = re.search(r'JAVA_VERSION="(?:1\.)?(\d+)', release.read_text()) if release.is_file() else None
    if stated is None:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
        stated = re.search(r'version "(?:1\.)?(\d+)', banner)
    if stated is None:
        raise TwintideError(f"{java} doesn't report a version. {_WAY_OUT}")
    return int(stated[1])
