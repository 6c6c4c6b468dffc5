"""The Python that containers run: this interpreter, and the installed distributions that jobs import."""

import json
import os
import platform
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path, PurePath

from twintide.core.errors import UsageError
from twintide.core.model import fingerprint
from twintide.infra.bundle import Bundle, Members, bundle, link

PYTHON = f"./{link('python')}/bin/python"
_ROOTS = ("twintide", "great-expectations")
# Spark brings its own Python side, and no job serves HTTP.
_LEFT_OUT = {"pyspark", "py4j", "fastapi", "uvicorn"}
_UNUSED_IN_STDLIB = re.compile(
    r"(site-packages|dist-packages|test|idlelib|tkinter|turtledemo|ensurepip|lib2to3|config-[^/]*)/"
    r"|sitecustomize|lib-dynload/(_tkinter|_test)"
)
_UNUSED_FOLDERS = {"..", "__pycache__", "tests"}
_UNUSED_SUFFIXES = {".h", ".cc", ".pyx", ".pxd", ".pxi", ".pyi", ".a"}
# These must match the node's own loader.
_GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl))\.so")
_LAUNCHER = f"""#!/bin/sh
here=$(cd "${{0%/*}}/.." && pwd)
export PYTHONHOME="$here" PYTHONNOUSERSITE=1 PYTHONUTF8=1
export PYTHONPATH="${{here%/*}}/{link("code")}${{PYTHONPATH:+:$PYTHONPATH}}:$here/packages"
export LD_LIBRARY_PATH="$here/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
exec "$here/bin/interpreter" "$@"
"""


def python_bundle() -> Bundle:
    if sys.platform != "linux":
        raise UsageError("The cluster's nodes run this machine's Python, so package and submit on Linux.")
    needed = needed_distributions()
    # A RECORD has the checksum of each of a distribution's files.
    records = {name: each.read_text("RECORD") for name, each in sorted(needed.items())}
    interpreter = sys.version, platform.machine(), os.confstr("CS_GNU_LIBC_VERSION")
    return bundle("python", fingerprint(interpreter, _LAUNCHER, records), lambda: _members(needed))


def needed_distributions() -> dict[str, Distribution]:
    """What the roots require, as far as it is installed: the installer has already judged the other markers."""
    found: dict[str, Distribution] = {}
    seen: set[tuple[str, str]] = set()
    waiting = [(name, "") for name in _ROOTS]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in seen or name in _LEFT_OUT:
            continue
        seen.add(wanted)
        with suppress(PackageNotFoundError):
            found[name] = distribution(name)
            waiting += _requirements(found[name], extra)
    return {name: each for name, each in found.items() if name != "twintide"}


def _requirements(of: Distribution, extra: str) -> Iterator[tuple[str, str]]:
    for line in of.requires or ():
        parts = re.match(r"([\w.-]+)\s*(?:\[(.*?)\])?", line)
        only_for = [_normal(name) for name in re.findall(r"""extra\s*==\s*['"](.*?)['"]""", line)]
        if parts and extra in (only_for or [""]):
            yield from ((_normal(parts[1]), _normal(each)) for each in ["", *(parts[2] or "").split(",")])


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def _members(needed: dict[str, Distribution]) -> Members:
    stdlib = Path(sysconfig.get_path("stdlib"))
    files = {"bin/interpreter": Path(sys.executable).resolve()}
    for folder, inner, names in os.walk(stdlib):
        within = Path(folder).relative_to(stdlib)
        inner[:] = [name for name in inner if not _UNUSED_IN_STDLIB.match(f"{within / name}/")]
        for path in (within / name for name in names):
            if _is_used(path) and not _UNUSED_IN_STDLIB.match(str(path)):
                files[f"{sys.platlibdir}/{stdlib.name}/{path}"] = stdlib / path
    for name, each in needed.items():
        if not each.files or json.loads(each.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable"):
            raise UsageError(f"The installation of {name} doesn't list its files. Install it from a wheel with pip.")
        files |= {f"packages/{path}": Path(path.locate()) for path in each.files if _is_used(path)}
    files = {name: path for name, path in files.items() if path.is_file()}
    return {**files, **_shared_libraries(files), "bin/python": _LAUNCHER.encode()}


def _is_used(path: PurePath) -> bool:
    return _UNUSED_FOLDERS.isdisjoint(path.parts) and path.suffix not in _UNUSED_SUFFIXES


def _shared_libraries(files: dict[str, Path]) -> dict[str, Path]:
    """What the programs load from elsewhere on this machine, such as libpython, libssl and libsqlite3."""
    programs = [files["bin/interpreter"], *(path for path in files.values() if ".so" in path.suffixes)]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    packed = {path.resolve() for path in programs}
    return {
        f"lib/{PurePath(name).name}": Path(path)
        for name, path in set(re.findall(r"^\s*(\S+) => (/.*) \(0x", listing, re.M))
        if not _GLIBC.match(PurePath(name).name) and Path(path).resolve() not in packed
    }
