"""A project's folder, opened with one of its profiles."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from twintide.core.errors import UsageError, suggest
from twintide.core.model import Model
from twintide.core.project.document import read_spec, read_text
from twintide.core.project.profile import HBase, Kafka, Profile, Spark
from twintide.core.project.spec import NAME, NAME_RULE, Source, Spec
from twintide.core.store.address import Address

PROJECT_FILE = "twintide.yaml"
_BUILT_IN = {
    "local": Profile(),
    "stack": Profile(
        kafka=Kafka(bootstrap=("127.0.0.1:9092",)),
        hbase=HBase(thrift=("127.0.0.1:9090",)),
        archive="hdfs://127.0.0.1:8020/twintide",
        spark=Spark(master="yarn"),
    ),
}


@dataclass(frozen=True)
class Project:
    root: Path
    spec: Spec
    profile_name: str
    profile: Profile
    built_in: bool
    """Whether the profile is `local` or `stack`, where every job applies the project first."""
    shipped: Path | None = None
    """In a submitted job, the folder of the views and tables that came with it. They may be out of date."""

    @property
    def state_folder(self) -> Path:
        return self.root / ".twintide" / self.profile_name

    @property
    def address(self) -> Address:
        if self.profile.hbase:
            return Address(project=self.spec.name, thrift=self.profile.hbase.thrift)
        return Address(project=self.spec.name, file=str(self.state_folder / "store.sqlite"))

    @property
    def archive(self) -> str:
        """A folder of this project's own, as a path or a Hadoop URL."""
        chosen = self.profile.archive
        if chosen is None:
            return str(self.state_folder / "archive")
        return f"{chosen.rstrip('/') if '://' in chosen else self.root / chosen}/{self.spec.name}"

    def source(self, name: str) -> Source:
        if name not in self.spec.sources:
            raise UsageError(f"There is no source {name}. {suggest(name, self.spec.sources)}")
        return self.spec.sources[name]

    def views(self) -> dict[str, str]:
        """Each view's SQL, by name."""
        views: dict[str, str] = {}
        for path in sorted(self.root.glob("views/[!.]*.[sS][qQ][lL]")):
            shown = f"views/{path.name}"
            if not NAME.fullmatch(path.stem):
                raise UsageError(f"{shown}: a view is named after its file. {NAME_RULE}")
            if path.stem.lower() in map(str.lower, [*views, *self.spec.tables]):
                raise UsageError(f"{shown}: another view or a table has this name. Rename one.")
            views[path.stem] = read_text(path, shown)
        for name in self.spec.views.keys() - views.keys():
            raise UsageError(f"{PROJECT_FILE}: views.{name}: there is no views/{name}.sql. {suggest(name, views)}")
        return views


def open_project(folder: str | Path | None = None, profile: str | None = None) -> Project:
    """The project in or above `folder`, which is the current one by default."""
    start = Path(folder or ".").resolve()
    root = next((path for path in (start, *start.parents) if (path / PROJECT_FILE).is_file()), None)
    if root is None or not start.exists():
        raise UsageError(f"There is no {PROJECT_FILE} in {start} or above it. Make a project with `twintide init`.")
    spec = read_spec(root / PROJECT_FILE)
    spec = spec.but(sources={name: _with_content(root, name, source) for name, source in spec.sources.items()})
    name = profile or os.environ.get("TWINTIDE_PROFILE") or "local"
    if name not in _BUILT_IN | spec.profiles:
        raise UsageError(f"There is no profile {name}. {suggest(name, _BUILT_IN | spec.profiles)}")
    own = spec.profiles.get(name, Profile())
    base = _BUILT_IN.get(name, own)
    chosen = base.but(**_given(own) | {"spark": base.spark.but(**_given(own.spark))})
    return Project(root, spec, name, chosen, name in _BUILT_IN)


def _with_content(root: Path, name: str, source: Source) -> Source:
    if not (file := source.format.decoder or source.format.schema_file):
        return source
    if not (root / file).is_file():
        raise UsageError(f"{PROJECT_FILE}: sources.{name}.format: there is no file {file} in the project.")
    return source.but(format=source.format.but(content=read_text(root / file, file)))


def _given(model: Model) -> dict[str, object]:
    return {key: getattr(model, key) for key in model.model_fields_set}


def matching_files(root: Path, patterns: Iterable[str]) -> list[str]:
    """The files that globs match, as the globs spell them. Hidden files and the project's state don't match."""
    found: set[str] = set()
    for pattern in patterns:
        if "://" in pattern:
            raise UsageError(f"{PROJECT_FILE}: {pattern} isn't a local path, and only local files can be read.")
        whole = f"{glob.escape(pattern)}/*" if (root / pattern).is_dir() else pattern
        found.update(glob.glob(whole, root_dir=root, recursive=True))  # noqa: PTH207
    return sorted({os.path.normpath(name) for name in found if (root / name).is_file()})
