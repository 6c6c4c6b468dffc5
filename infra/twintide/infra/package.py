"""All that a node needs to run a project's jobs, in bundles that change at different rates."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import twintide
from twintide.core.model import fingerprint
from twintide.core.project.folder import Project, matching_files
from twintide.infra.bundle import Bundle, bundle, bundle_of
from twintide.infra.environment import python_bundle
from twintide.infra.spark_home import SparkHome


def package(project: Project, spark: SparkHome, connector: Sequence[Path], *, tables: bool = True) -> list[Bundle]:
    """A job whose project has just been applied finds the reference `tables` in the store, and needs no copy."""
    bundles = [python_bundle(), bundle_of("code", dict(_code())), bundle_of("project", _project(project, tables))]
    if connector:
        bundles.append(_jars("kafka", connector))
    if {"spark.yarn.jars", "spark.yarn.archive"}.isdisjoint(spark.defaults() | project.profile.spark.conf):
        bundles.append(_jars("spark", sorted(spark.folder.glob("jars/*.jar"))))
    return bundles


def _code() -> Iterator[tuple[str, Path]]:
    """An editable install spreads the package over several folders. Each of its parts has a py.typed."""
    for folder in map(Path, twintide.__path__):
        for part in folder.glob("*/py.typed"):
            files = (path for path in part.parent.rglob("*") if path.is_file())
            names = (path.relative_to(folder) for path in files)
            yield from ((f"twintide/{name}", folder / name) for name in names if "__pycache__" not in name.parts)


def _project(project: Project, tables: bool) -> dict[str, Path | bytes]:
    """Its views and reference tables. Its settings may hold secrets, and travel in Spark's own."""
    views = {f"views/{name}.sql": sql.encode() for name, sql in project.views().items()}
    patterns = [pattern for table in project.spec.tables.values() for pattern in table.files]
    files = matching_files(project.root, patterns) if tables else []
    return {**views, **{name: project.root / name for name in files if not name.startswith(("/", "../"))}}


def _jars(kind: str, jars: Sequence[Path]) -> Bundle:
    """A jar's name has its version, which spares reading them all."""
    digest = fingerprint([(jar.name, jar.stat().st_size) for jar in jars])
    return bundle(kind, digest, lambda: {jar.name: jar for jar in jars}, compress=False)
