"""Archives for YARN's containers, each named after what it holds and built once."""

import fcntl
import hashlib
import logging
import marshal
import os
import tarfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import MAGIC_NUMBER, cache_from_source
from io import BytesIO
from pathlib import Path

from rich.console import Console
from rich.progress import track

from twintide.infra.home import home

log = logging.getLogger(__name__)
Members = Mapping[str, Path | bytes]
"""Each file's name in the archive, with its source or its content."""
_UNCHECKED_PYC = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


@dataclass(frozen=True)
class Bundle:
    kind: str
    file: Path

    @property
    def link(self) -> str:
        return link(self.kind)


def link(kind: str) -> str:
    """The folder, in a container's own, at which a bundle is unpacked."""
    return f"twintide-{kind}"


def bundle_of(kind: str, members: Members) -> Bundle:
    """For files that are few enough to be read each time."""
    digest = hashlib.sha256(MAGIC_NUMBER)
    for name, source in sorted(members.items()):
        digest.update(name.encode() + b"\0" + hashlib.sha256(_content(source)).digest())
    return bundle(kind, digest.hexdigest()[:16], lambda: members)


def bundle(kind: str, digest: str, members: Callable[[], Members], *, compress: bool = True) -> Bundle:
    """`digest` must change whenever the members do. A file under its final name is always whole."""
    folder = home() / "packages"
    # A project's bundle holds its reference data.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = folder / f"{kind}-{digest}.tar{'.gz' * compress}"
    with (folder / f"{kind}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            log.info("Packing %s.", file.name)
            partial = folder / f"{kind}.part"
            with tarfile.open(partial, "w:gz", compresslevel=1) if compress else tarfile.open(partial, "w") as archive:
                _fill(archive, members())
            partial.replace(file)
    return Bundle(kind, file)


def _fill(archive: tarfile.TarFile, members: Members) -> None:
    def add(name: str, content: bytes) -> None:
        entry = tarfile.TarInfo(name)
        entry.size, entry.mode = len(content), 0o755
        archive.addfile(entry, BytesIO(content))

    console = Console(stderr=True)
    for name in track(sorted(members), "Packing", console=console, transient=True, disable=not console.is_terminal):
        add(name, content := _content(members[name]))
        # A container can't write to the archive, so each worker would otherwise compile all that it imports.
        if name.endswith(".py"):
            with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
                code = compile(content, name, "exec", dont_inherit=True, optimize=0)
                cached = Path(cache_from_source(name, optimization="")).name
                add(os.fspath(Path(name).parent / "__pycache__" / cached), _UNCHECKED_PYC + marshal.dumps(code))


def _content(source: Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()
