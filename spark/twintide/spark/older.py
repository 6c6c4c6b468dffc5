"""What the Python side of a cluster's older Spark needs to run on this Python."""

from importlib import import_module

import pyspark


def adapt() -> None:
    line = tuple(map(int, pyspark.__version__.split(".")[:2]))
    if line < (4, 1):
        # Its own copy of cloudpickle recurses without end.
        vars(import_module("pyspark.serializers"))["cloudpickle"] = import_module("cloudpickle")
    if line < (4, 0):
        # It imports distutils, which this provides.
        import_module("setuptools")
