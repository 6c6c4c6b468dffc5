import os
import socket
from pathlib import Path

import pytest


@pytest.fixture
def real_data():
    """A folder of public data sets that is kept outside the project."""
    if not os.environ.get("TWINTIDE_REAL_DATA"):
        pytest.skip("TWINTIDE_REAL_DATA isn't set")
    return Path(os.environ["TWINTIDE_REAL_DATA"]).resolve()


@pytest.fixture
def closed_port():
    """A port that the test holds, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
