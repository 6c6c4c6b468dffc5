"""SQL that turns text into a typed value, or into NULL where a plain cast would round, guess or drop something."""

import re

from twintide.core.engine import INSTANT, literal
from twintide.core.project.columns import EPOCHS, INTEGERS
from twintide.core.project.formats import Format

EARLIEST_MICROS, LATEST_MICROS = -2_208_988_800_000_000, 32_503_680_000_000_000
"""The years 1900 to 2999. A time outside them is a unit or a format that was misread."""

# The year comes first, since 03/04 could be March or April. Zone abbreviations such as CST are ambiguous too.
_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_INSTANT = rf"{_DAY}([T ]{_CLOCK}(Z| ?[+-]\d\d(:?\d\d)?| UTC)?)?"
# A spreadsheet writes a long number as 1.77236E+12, which is minutes off; Java's 1.7723592E9 has all its digits.
_EPOCH = r" *[+-]?\d+(\.\d*)?([eE]\d+)? *"
_END_OF_1970 = 365 * 86_400_000_000 - 1
_USUAL_SCALE = 5
_FLOATS = ("FLOAT", "DOUBLE")
_RESPELLINGS = (
    (r"^(\d{4})[.年](\d\d?)[.月](\d\d?)日?", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\d\d)($|[T ])", r"\1-\2-\3\4"),
    (r"T(\d\d)(\d\d)(\d\d)", r"T\1:\2:\3"),
    (r"([T ]\d\d?:\d\d)($|[Z+ -])", r"\1:00\2"),
    (r"(:\d\d),(\d)", r"\1.\2"),
    (r" ([+-]\d\d)", r"\1"),
)


def _matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def _respelt(text: str) -> str:
    text = f"upper(trim({text}))"
    for pattern, replacement in _RESPELLINGS:
        text = f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)})"
    return text


def _scale(kind: str) -> int:
    return int(kind.rstrip(")").split(",")[1]) if kind.startswith("DECIMAL") else 0


def is_fine(kind: str) -> bool:
    """Whether the type keeps digits so far after the point that a double may have dropped them without trace."""
    return _scale(kind) > _USUAL_SCALE


def quick(text: str, kind: str, cast: str | None = None) -> str:
    """Right for text in the usual spelling, and NULL for all other text. `cast` is a column that has its plain cast."""
    cast = cast or f"try_cast({text} AS {kind})"
    if kind == "VARCHAR":
        return text
    if kind in INTEGERS:
        return f"CASE WHEN {cast}::VARCHAR = {text} THEN {cast} END"
    if kind in _FLOATS:
        # A number too large for its type is cast to infinity.
        return f"CASE WHEN NOT contains({text}, '_') AND isfinite({cast}) THEN {cast} END"
    if kind == INSTANT:
        # The commonest spellings are recognised at a fraction of a regular expression's cost.
        ending = f"suffix({text}, ':00') OR suffix({text}, 'Z') OR strlen({text}) = 19"
        common = f"{text} LIKE '____-__-_____:__:__%' AND ({ending})"
        return f"CASE WHEN {common} THEN {cast} WHEN {_matches(text, _INSTANT)} THEN {cast} END"
    if kind.startswith("DECIMAL"):
        usual = rf"-?\d{{1,9}}(\.\d{{0,{_scale(kind)}}})?"
    else:
        usual = _DAY if kind == "DATE" else "[^_]*"
    return f"CASE WHEN {_matches(text, usual)} THEN {cast} END"


def careful(text: str, kind: str) -> str:
    """Right for any text."""
    cast = f"try_cast(trim({text}) AS {kind})"
    if kind in (INSTANT, "DATE"):
        pattern = _INSTANT if kind == INSTANT else rf"{_DAY}([T ]0?0:00:00(\.0+)?)?"
        return f"CASE WHEN {_matches(_respelt(text), pattern)} THEN try_cast({_respelt(text)} AS {kind}) END"
    if kind in INTEGERS or kind.startswith("DECIMAL"):
        plain = _matches(text, rf" *[+-]?(\d+\.?|\d*\.\d{{0,{_scale(kind)}}}0*) *")
        # A spreadsheet writes a long number as 1.23457E+11, whose digits stop before the units.
        decimals = rf"length(regexp_extract({text}, '\.(\d+)', 1))"
        power = rf"coalesce(try_cast(regexp_extract({text}, '[eE]\+(\d+)', 1) AS INTEGER), 0)"
        exponent = _matches(text, r" *[+-]?\d{1,3}(\.\d{1,14})?[eE][+-]?\d+ *")
        exact = (
            f"{exponent} AND ({decimals} <= 2 OR {decimals} >= {power}) AND {cast}::DOUBLE = try_cast({text} AS DOUBLE)"
        )
        return f"CASE WHEN {plain} OR ({exact}) THEN {cast} END"
    if kind in _FLOATS:
        return f"CASE WHEN NOT regexp_matches({text}, '[0-9]') THEN {cast} ELSE {quick(f'trim({text})', kind)} END"
    return quick(f"trim({text})", kind)


def strict(text: str, kind: str, exact_text: str | None = None) -> str:
    """`exact_text` is a costlier form of the text that has all its digits."""
    return text if kind == "VARCHAR" else f"coalesce({quick(text, kind)}, {careful(exact_text or text, kind)})"


def ungrouped(text: str, form: Format) -> str:
    """A number with a decimal point and nothing between its digits. A mark in a wrong place stays, and spoils it."""
    if mark := form.thousands:
        marks = "[ \xa0\u202f]" if mark == " " else re.escape(mark)
        grouped = _matches(text, rf" *[+-]?[1-9]\d{{0,2}}({marks}\d{{3}})+({re.escape(form.decimal)}\d*)? *")
        text = f"CASE WHEN {grouped} THEN regexp_replace({text}, {literal(marks)}, '', 'g') ELSE {text} END"
    return text if form.decimal == "." else f"translate({text}, ',.', '.,')"


def as_list(text: str, kind: str) -> str:
    """A JSON array whose elements all fit the type."""
    array = f"CASE WHEN starts_with({text}, '[') AND json_valid({text}) THEN {text} END"
    elements = f"""json_transform({array}, '["VARCHAR"]')"""
    if kind == "VARCHAR":
        return elements
    values = f"list_transform({elements}, lambda x: {strict('x', kind)})"
    return f"CASE WHEN list_count({values}) = list_count({elements}) THEN {values} END"


def timed(text: str, form: str) -> str:
    """An instant from an epoch number, or from text in a strptime pattern."""
    if form not in EPOCHS:
        # strptime takes a closing Z for plain text, and the word "epoch" for 1970.
        zone = " AT TIME ZONE 'UTC'" if re.search(r"(?<!%)(Z|UTC|GMT)$", form) and "%z" not in form.lower() else ""
        parsed = f"try_cast(try_strptime(trim({text}), {literal(form)}){zone} AS {INSTANT})"
        return f"CASE WHEN regexp_matches({text}, '[0-9]') THEN {parsed} END"
    # Decimals keep a fraction of a second exact. Too many digits give NULL, and not an overflow.
    unit = EPOCHS[form]
    digits = 18 - len(str(unit)) + 1
    whole = f"CASE WHEN {_matches(text, rf'-?[0-9]{{1,{digits}}}')} THEN {text}::BIGINT * {unit} END"
    number = f"CASE WHEN {_matches(text, _EPOCH)} THEN try_cast({text} AS DECIMAL({digits + 6},6)) END"
    fraction = f"({number}::DECIMAL(38,6) * {unit})::BIGINT"
    # Today's time in too small a unit falls in 1970, and in too large a one after 2999.
    micros = f"coalesce({whole}, {fraction})"
    likely = f"{micros} NOT BETWEEN 0 AND {_END_OF_1970} AND {micros} < {LATEST_MICROS}"
    return f"make_timestamptz(CASE WHEN {likely} THEN {micros} END)"
