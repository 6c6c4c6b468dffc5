"""Costs stay within bounds that don't depend on age, and answers stay right.

By default a life lasts some days on small pages. Under TWINTIDE_SOAK it lasts a year on pages of the real size.
"""

import os

import pytest

from tests.protocol.life import Life
from twintide.core.protocol.collect import collect
from twintide.core.protocol.fold import fold
from twintide.core.protocol.retain import retain

SOAK = bool(os.environ.get("TWINTIDE_SOAK"))
# On small pages, and on real ones. A read's gets count the manifest's.
_BOUNDS = {
    "manifest bytes": (4500, 4500),
    "archive files": (20, 160),
    # Each pass leaves its own lists, at most one for every 20,000 keys that it scans.
    "garbage": (5, 10),
    "commit bytes": (50_000, 150_000),
    "seal bytes": (35_000, 200_000),
    "retain bytes": (300_000, 1_500_000),
    "batch run bytes": (300_000, 1_000_000),
    "batch run memory": (2_000_000, 8_000_000),
    "point read gets": (7, 6),
    "point read objects": (14, 14),
    "point read bytes": (25_000, 100_000),
    "day read gets": (8, 6),
    "day read objects": (70, 70),
    "day read bytes": (50_000, 150_000),
    "timeless read gets": (8, 6),
    "timeless read objects": (42, 56),
    "timeless read bytes": (50_000, 150_000),
}
SMALL, REAL = ({name: pair[n] for name, pair in _BOUNDS.items()} for n in (0, 1))
LIVES = {"daily periods from a topic": ("day", False), "hourly periods from files": ("hour", True)}


@pytest.mark.skipif(SOAK, reason="the year covers it")
@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize(("life", "days", "off"), [(0, 24, range(12, 19)), (1, 7, range(3, 5))], ids=list(LIVES))
def test_some_weeks(tmp_path, life, days, off):
    Life(tmp_path, *list(LIVES.values())[life], retention=10, off=off, dense=[1], bounds=SMALL).live(days)


@pytest.mark.skipif(not SOAK, reason="takes minutes")
@pytest.mark.parametrize("life", LIVES)
def test_a_year(tmp_path, life):
    """With -s, this prints the most that each measure reached in each quarter, and in the week with no batch run."""
    off = range(200, 208)
    lived = Life(tmp_path, *LIVES[life], retention=150, off=off[:-1], dense=range(1, 365, 60), bounds=REAL).live(365)
    quarters = [set(range(365 * n // 4, 365 * (n + 1) // 4)).difference(off) for n in range(4)]
    columns = [lived.most(days) for days in (*quarters, off)]
    for name in columns[0]:
        print(f"{name:24}", *(f"{column[name]:>11,}" for column in columns))


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize(
    ("period", "chores", "symptom"),
    [
        ("day", (retain, collect), "manifest bytes"),
        ("day", (retain, fold), "garbage"),
        ("hour", (fold, collect), "timeless read objects"),
    ],
    ids=["folding", "collection", "bases"],
)
def test_a_bound_is_passed_without(tmp_path, period, chores, symptom):
    life = Life(tmp_path, period, False, retention=10, dense=[0] * (fold not in chores), bounds=SMALL, chores=chores)
    with pytest.raises(AssertionError, match=f"{symptom} is .* past its bound"):
        life.live(3)
