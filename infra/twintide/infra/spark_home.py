"""An installation of Spark: its version, its own settings, and the Kafka connector that fits it."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from twintide.core.errors import UsageError
from twintide.core.project.folder import Project
from twintide.infra.jars import fetch
from twintide.infra.java import find_java, major_version
from twintide.infra.pin import PINS
from twintide.infra.properties import read_properties

log = logging.getLogger(__name__)
OLDEST = (3, 5)
_NEWEST_JAVA = {(4, 0): 17, (4, 2): 21}
"""For each Spark before the given one."""
_CORE = re.compile(r"spark-core_(\d+\.\d+)-(\d+\.\d+\.\d+).*\.jar")
_CONNECTOR = "spark-sql-kafka-0-10"


@dataclass(frozen=True)
class SparkHome:
    folder: Path
    version: str
    scala: str

    @property
    def variables(self) -> dict[str, str]:
        conf = Path(os.environ.get("SPARK_CONF_DIR") or self.folder / "conf").absolute()
        return {"SPARK_HOME": str(self.folder), "SPARK_CONF_DIR": str(conf)}

    @property
    def line(self) -> tuple[int, int]:
        major, minor, _ = self.version.split(".")
        return int(major), int(minor)

    def java_trouble(self) -> str | None:
        """What to do, if this machine's Java is newer than this Spark supports."""
        java = major_version(find_java())
        newest = next((newest for before, newest in _NEWEST_JAVA.items() if self.line < before), java)
        return (
            f"Spark {self.version} isn't made for Java {java}. Point JAVA_HOME at Java {newest}."
            if java > newest
            else None
        )

    def defaults(self) -> dict[str, str]:
        """Its spark-defaults.conf, which Spark itself ignores once it is given a properties file."""
        file = Path(self.variables["SPARK_CONF_DIR"], "spark-defaults.conf")
        return read_properties(file.read_text(encoding="utf-8")) if file.is_file() else {}

    def connector(self, conf: Mapping[str, str]) -> list[Path]:
        """The jars that this Spark needs to read Kafka; none if it has a connector, or `conf` names one."""
        if any(self.folder.glob(f"jars/{_CONNECTOR}*")) or any(_CONNECTOR in value for value in conf.values()):
            return []
        pins = f"spark-kafka-{self.line[0]}.{self.line[1]}_{self.scala}"
        own = f"add `spark.jars.packages: org.apache.spark:{_CONNECTOR}_{self.scala}:{self.version}` to spark.conf"
        if not (PINS / f"{pins}.txt").is_file():
            raise UsageError(f"Twintide has no Kafka connector for Spark {self.version}. In the profile, {own}.")
        jars = fetch(pins)
        pinned = next(jar.parent.name for jar in jars if jar.name.startswith(_CONNECTOR))
        if pinned != self.version:
            log.info("Spark %s gets the Kafka connector of %s. For its own, %s.", self.version, pinned, own)
        return jars


def own_spark() -> SparkHome:
    """The pyspark in this environment."""
    package = find_spec("pyspark")
    if package is None or package.origin is None:
        raise UsageError("This environment has no pyspark. Install it with `pip install pyspark`.")
    return _inspect(Path(package.origin).parent, "pyspark")


def cluster_spark(project: Project) -> SparkHome:
    """The Spark that jobs are submitted with: the profile's, else SPARK_HOME, else this environment's."""
    if chosen := project.profile.spark.home:
        return _inspect(project.root / chosen, f"profiles.{project.profile_name}.spark.home")
    if chosen := os.environ.get("SPARK_HOME"):
        return _inspect(Path(chosen).absolute(), "SPARK_HOME")
    return own_spark()


def cluster_settings(project: Project) -> dict[str, str]:
    """That Spark's own settings, as the profile amends them."""
    return cluster_spark(project).defaults() | project.profile.spark.conf


def cluster_connector(project: Project) -> list[Path]:
    """The jars that a submitted job must bring along to read the profile's Kafka."""
    return cluster_spark(project).connector(cluster_settings(project)) if project.profile.kafka else []


def _inspect(folder: Path, place: str) -> SparkHome:
    core = next(filter(None, (_CORE.fullmatch(jar.name) for jar in folder.glob("jars/spark-core_*"))), None)
    if core is None:
        raise UsageError(f"{place}: {folder} has no jars/spark-core_*.jar. Name the folder that Spark is installed in.")
    spark = SparkHome(folder, core[2], core[1])
    if spark.line < OLDEST:
        raise UsageError(f"{place}: {folder} is Spark {core[2]}. Use Spark {OLDEST[0]}.{OLDEST[1]} or newer.")
    return spark
