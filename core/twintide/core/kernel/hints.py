"""Why a value doesn't fit its type, and the setting that would make it fit."""

from twintide.core.engine import INSTANT, NUMBER, literal
from twintide.core.project.columns import EPOCHS

EPOCH_SPELLINGS = {
    "epoch_s": r" *\d{9,10}(\.\d*)? *",
    "epoch_ms": r" *\d{12,13}(\.\d*)? *",
    "epoch_us": r" *\d{15,16}(\.\d*)? *",
}
"""How the times from 1973 to 2286 look in each unit."""
DAY_OR_MONTH = r" *\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?\b.*"
_MARKED = r" *[+-]?\d+([,.' \x{a0}\x{202f}]\d+)*[,' \x{a0}\x{202f}]\d+(\.\d*)? *"


def expected(text: str, kind: str, form: str | None) -> str:
    """SQL for the rest of a sentence that starts with the value."""
    hints: dict[str, str] = {}
    if form:
        fault, otherwise = f" is not a time in the format {form}", ""
    elif kind == INSTANT:
        fault, otherwise = " is not an ISO 8601 time", "; for another spelling, give the time a format"
    else:
        fault, otherwise = f" is not a valid {kind.lower()}", ""
    if kind in (INSTANT, "DATE") and (not form or form in EPOCHS):
        hints = {pattern: f"; it looks like format: {unit}" for unit, pattern in EPOCH_SPELLINGS.items()}
        hints[r" *\d{18,19} *"] = "; it looks like nanoseconds, so compute the time with sql"
        hints[DAY_OR_MONTH] = "; say whether the day or the month is first, with a format such as %d/%m/%Y"
        if form:
            hints[r" *\d+(\.\d*)? *"] = "; it would be in 1970 or after 2999, so check its unit"
    elif NUMBER.fullmatch(kind):
        hints[_MARKED] = '; say what its marks mean in the format, such as decimal: "," or thousands: ","'
    cases = (
        f"WHEN regexp_full_match({text}, {literal(pattern)}) THEN {literal(hint)}" for pattern, hint in hints.items()
    )
    return (
        f"{literal(fault)} || CASE {' '.join(cases)} ELSE {literal(otherwise)} END"
        if hints
        else literal(fault + otherwise)
    )
