"""`twintide init`."""


def init() -> None:
    """Write a working project."""
