from contextlib import ExitStack, closing

import pytest

from tests.support.collecting import Feed


@pytest.fixture
def feed_of(tmp_path):
    """Writes a project with that collector, and ends the copies of it that the test started."""
    with ExitStack() as feeds:
        yield lambda collector, **options: feeds.enter_context(closing(Feed(tmp_path, collector, **options)))
