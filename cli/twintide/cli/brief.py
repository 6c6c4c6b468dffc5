"""Savings for a process whose time goes mostly into Python's start and end."""

import gc
import os
import sys
from typing import NoReturn

COMMANDS = ("check", "explain", "parse", "query", "diff", "status", "rejects")
"""Those that start no other process, and leave nothing to tidy up."""


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def begin() -> None:
    # Imports make many objects and almost no garbage.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import pyarrow as pa

    # pyarrow looks for pandas once, when it first makes an array, and that import takes longer than a query.
    sys.meta_path.insert(0, finder := _NoPandas())
    pa.array([])
    sys.meta_path.remove(finder)


def end() -> NoReturn:
    """Succeed without taking the interpreter and the databases apart."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
