from contextlib import closing

import pytest

from tests.support.jobs import Site


@pytest.fixture
def site(tmp_path):
    # Spark would take the brackets for a glob, and Hadoop the percent sign for an escape.
    with closing(Site(tmp_path / "a [new] 100% project", "local")) as site:
        yield site
