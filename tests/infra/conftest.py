from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _own_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Keep every test away from the developer's jars, stack and Maven settings."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TWINTIDE_HOME", str(tmp_path / "twintide"))
    monkeypatch.delenv("TWINTIDE_MAVEN_URL", raising=False)
