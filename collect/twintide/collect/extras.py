"""Libraries that only some collectors need."""

from collections.abc import Iterator
from contextlib import contextmanager

from twintide.core.errors import UsageError


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the import of what that extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        way_out = f"In Twintide's folder, run `pip install '.[{name}]'`."
        raise UsageError(f"This collector needs the module {error.name}. {way_out}") from None
