"""Spark's settings in a file, where no list of processes shows them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkstemp

_ENTRY = re.compile(r"^[ \t]*([^#!\s=:][^\s=:]*)[ \t]*[=:]?[ \t]*((?:\\\n|\\.|[^\\\n])*)", re.M)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|\n[ \t]*|.)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_ESCAPED = str.maketrans({"\\": "\\\\", **{control: f"\\{letter}" for letter, control in _CONTROLS.items()}})


def read_properties(text: str) -> dict[str, str]:
    return {key: _ESCAPE.sub(_unescaped, value).strip() for key, value in _ENTRY.findall(text)}


def write_properties(settings: Mapping[str, str], folder: Path, prefix: str) -> Path:
    """A new file that only its owner can read. Spark reads it as UTF-8."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor, name = mkstemp(".properties", f"{prefix}-", folder)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.writelines(f"{key}={value.translate(_ESCAPED)}\n" for key, value in settings.items())
    return Path(name)


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1].startswith("\n"):
        return ""
    return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _CONTROLS.get(escape[1], escape[1])
