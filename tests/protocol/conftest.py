from functools import cache

import pytest

from twintide.core.engine import connect

_one_engine = cache(connect)


@pytest.fixture
def simulated(monkeypatch):
    """Short folds and pages, so that a short run has many; and one engine, since only one actor runs at a time."""
    monkeypatch.setattr("twintide.core.protocol.fold.FAN_IN", 3)
    monkeypatch.setattr("twintide.core.protocol.compact.FAN_IN", 2)
    monkeypatch.setattr("twintide.core.state.pages.ROOT_ENTRIES", 1)
    monkeypatch.setattr("twintide.core.state.pages.PAGE_ENTRIES", 2)
    monkeypatch.setattr("twintide.core.protocol.fold.BACKLOG_LINKS", 1)
    monkeypatch.setattr("twintide.core.protocol.limits.MOST_TILES", 3)
    monkeypatch.setattr("twintide.core.protocol.bases.FAN_IN", 2)
    monkeypatch.setattr("twintide.core.kernel.run.connect", _one_engine)
    monkeypatch.setattr("twintide.core.kernel.merge.connect", _one_engine)


@pytest.fixture
def small_pages(monkeypatch):
    """So that a few weeks make trees as deep as ten years do."""
    monkeypatch.setattr("twintide.core.state.pages.ROOT_ENTRIES", 4)
    monkeypatch.setattr("twintide.core.state.pages.PAGE_ENTRIES", 8)
