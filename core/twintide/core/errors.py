"""Errors whose message is written for the user: the place, the value and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches


class TwintideError(Exception):
    """A job or a query failed for a reason that the message explains."""

    exit_status = 1


class UsageError(TwintideError):
    """The project, the SQL or the call is wrong; trying again unchanged can't help."""

    exit_status = 2


class Outage(TwintideError):
    """A server can't be used for now. Jobs wait for it."""


class Mishap(TwintideError):
    """Work failed in a way that may not happen again. Jobs try a few times."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or all of them when none is near."""
    known = sorted(choices)
    if near := get_close_matches(word, known, n=1):
        return f"Did you mean {near[0]}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
