"""Jars named by their Maven coordinates and fixed by their checksum."""

from dataclasses import dataclass
from pathlib import Path

from twintide.core.errors import UsageError, suggest

PINS = Path(__file__).with_name("pins")


@dataclass(frozen=True)
class Pin:
    coordinates: str
    sha256: str

    @property
    def path(self) -> str:
        """The jar's place in a Maven repository, and in the cache."""
        group, artifact, version = self.coordinates.split(":")
        return f"{group.replace('.', '/')}/{artifact}/{version}/{artifact}-{version}.jar"


def read_pins(name: str) -> list[Pin]:
    """The pins of `pins/NAME.txt`, whose lines are `group:artifact:version sha256`."""
    files = {file.stem: file for file in PINS.glob("*.txt")}
    if name not in files:
        raise UsageError(f"No jars are pinned as {name}. {suggest(name, files)}")
    return [Pin(*line.split()) for line in files[name].read_text().splitlines() if line and not line.startswith("#")]
