"""The cache of pinned jars, filled on first use."""

from pathlib import Path

from twintide.infra.home import home
from twintide.infra.pin import read_pins


def fetch(name: str) -> list[Path]:
    """The jars pinned as `name`. A jar is verified before it enters the cache, so being there is enough."""
    jars = {pin: home() / "jars" / pin.path for pin in read_pins(name)}
    if missing := {pin: path for pin, path in jars.items() if not path.is_file()}:
        # Every Spark job passes here, and few need to pay for importing an HTTP client.
        from twintide.infra.download import download

        download(missing, f"Downloading the {name} jars")
    return list(jars.values())
