"""`twintide init`: a new project, copied from an example."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from twintide.core.errors import UsageError, suggest

_STARTER = "starter"
_PROJECT_FILE = "twintide.yaml"
_STATE = b".twintide/"


def examples() -> dict[str, Path]:
    """Each example's folder. They are in a folder above this module, both in a wheel and in a checkout."""
    above = (parent / "examples" for parent in Path(__file__).resolve().parents)
    folder = next(each for each in above if (each / _STARTER / _PROJECT_FILE).is_file())
    return {path.parent.name: path.parent for path in sorted(folder.glob(f"*/{_PROJECT_FILE}"))}


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it; it gives the name.")] = Path(),
    example: Annotated[str, typer.Option(metavar="NAME", help="The example to copy, such as signaling.")] = _STARTER,
) -> None:
    """Write a working project, with some records to read. No file is overwritten."""
    known = examples()
    if example not in known:
        raise UsageError(f"There is no example {example}. {suggest(example, known)}")
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", folder.resolve().name).strip("_-")[:64] or example
    files = _files(known[example], name)
    _require_room(folder, list(files))
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    _ignore_state(folder / ".gitignore")

    view = min(path.stem for path in files if path.parent.name == "views")
    move = [] if folder.samefile(Path()) else [f"cd {shlex.quote(str(folder))}"]
    steps = [*move, "twintide stream --once", f"twintide query {view}", "twintide batch", f"twintide diff {view}"]
    typer.echo("\n  ".join([f"Wrote the project {name}. Next:", *steps]), err=True)


def _files(example: Path, name: str) -> dict[Path, bytes]:
    """An example's files, with `name` as the project's name and at the start of its topics."""
    paths = (path.relative_to(example) for path in sorted(example.rglob("*")) if path.is_file())
    files = {
        path: (example / path).read_bytes()
        for path in paths
        if not any(part.startswith((".", "__")) for part in path.parts)
    }
    own_name = rf"(?m)(^name: |\btopic: ){example.name}\b"
    spec = re.sub(own_name, rf"\g<1>{name}", files.pop(Path(_PROJECT_FILE)).decode())
    return {Path(_PROJECT_FILE): spec.encode(), **files}


def _require_room(folder: Path, paths: list[Path]) -> None:
    """Refuse before anything is written, so that no half of a project is left."""
    for target in (folder / path for path in paths):
        for place in (target, *target.parents):
            if (place.exists() or place.is_symlink()) and (place == target or not place.is_dir()):
                raise UsageError(f"{place} is already there, so nothing was written. Choose another folder.")


def _ignore_state(gitignore: Path) -> None:
    present = gitignore.read_bytes() if gitignore.exists() else b""
    if _STATE not in present.splitlines():
        with gitignore.open("ab") as file:
            file.write(b"\n" * (present[-1:] not in (b"", b"\n")) + _STATE + b"\n")
