"""These tests need Airflow's environment: `make test-airflow`."""

import os
import tempfile

# Importing Airflow reads its home folder and writes to it, so this one must be in place first.
_HOME = tempfile.TemporaryDirectory(prefix="airflow-")
os.environ["AIRFLOW_HOME"] = _HOME.name


def pytest_unconfigure():
    _HOME.cleanup()
