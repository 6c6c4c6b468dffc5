"""`twintide init`: a new project, copied from an example or drafted from a sample."""

import re
import shlex
import shutil
from collections.abc import Mapping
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
    sample: Annotated[
        Path | None, typer.Option("--from", exists=True, dir_okay=False, help="Draft it from this file.")
    ] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The sample's column of event times.")] = None,
    time_format: Annotated[str | None, typer.Option(metavar="PATTERN", help="How that column is written.")] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The sample's encoding.")] = "utf-8",
) -> None:
    """Write a working project, with some records to read. No file is overwritten."""
    known = examples()
    if example not in known:
        raise UsageError(f"There is no example {example}. {suggest(example, known)}")
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", folder.resolve().name).strip("_-")[:64] or example
    if example != _STARTER if sample else time or time_format or encoding != "utf-8":
        raise UsageError("Give --example, or --from with the options that describe its file.")
    files = _drafted(sample, name, encoding, time, time_format) if sample else _files(known[example], name)
    _require_room(folder, list(files))
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, folder / path)
        else:
            (folder / path).write_bytes(content)
    _ignore_state(folder / ".gitignore")

    view = min(path.stem for path in files if path.parent.name == "views")
    move = [] if folder.samefile(Path()) else [f"cd {shlex.quote(str(folder))}"]
    steps = [*move, "twintide stream --once", f"twintide query {view}", "twintide batch", f"twintide diff {view}"]
    typer.echo("\n  ".join([f"Wrote the project {name}. Next:", *steps]), err=True)


def _files(example: Path, name: str) -> Mapping[Path, bytes | Path]:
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


def _drafted(
    sample: Path, name: str, encoding: str, time: str | None, time_format: str | None
) -> Mapping[Path, bytes | Path]:
    import yaml
    from pydantic import ValidationError

    from twintide.core.engine import quote
    from twintide.core.inputs.draft import draft_source
    from twintide.core.project.spec import Source

    try:
        spec = {"files": "landing/events/*", **draft_source(sample, encoding, time, time_format)}
        source = Source.model_validate(spec)
    except ValidationError as invalid:
        raise UsageError(f"{sample}: {invalid.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    project = {"name": name, "timezone": "UTC", "sources": {"events": spec}}
    view = f"SELECT {quote(source.time.column)}::date AS day, count(*) AS events\nFROM events\nGROUP BY ALL\n"
    return {
        Path(_PROJECT_FILE): yaml.safe_dump(project, sort_keys=False, allow_unicode=True, encoding="utf-8"),
        Path("views", "daily.sql"): view.encode(),
        Path("landing", "events", sample.name.lstrip(".")): sample,
    }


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
