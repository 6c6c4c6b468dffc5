"""The folder, outside any project, that holds downloaded jars and the stack's data."""

import os
from pathlib import Path


def home() -> Path:
    if chosen := os.environ.get("TWINTIDE_HOME"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "twintide"
