"""SQL that turns text into a typed value, or into NULL where a plain cast would round, guess or drop something."""

from twintide.core.engine import INSTANT, literal
from twintide.core.project.spec import EPOCHS, INTEGERS

EARLIEST_MICROS, LATEST_MICROS = -2_208_988_800_000_000, 32_503_680_000_000_000
"""The years 1900 to 2999. A time outside them is a unit or a format that was misread."""

# The year comes first, since 03/04 could be March or April. Zone abbreviations such as CST are ambiguous too.
_DAY = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"
_INSTANT = rf"{_DAY}([T ]{_CLOCK}(Z| ?[+-]\d\d(:?\d\d)?| UTC)?)?"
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


def quick(text: str, kind: str) -> str:
    """Right for text in the usual spelling, and NULL for all other text."""
    cast = f"try_cast({text} AS {kind})"
    if kind == "VARCHAR":
        return text
    if kind in INTEGERS:
        return f"CASE WHEN {cast}::VARCHAR = {text} THEN {cast} END"
    if kind.startswith("DECIMAL"):
        scale = kind.rstrip(")").split(",")[1]
        usual = rf"-?\d{{1,9}}(\.\d{{0,{min(int(scale), 5)}}})?"
    else:
        usual = {INSTANT: _INSTANT, "DATE": _DAY}.get(kind, "[^_]*")
    return f"CASE WHEN {_matches(text, usual)} THEN {cast} END"


def careful(text: str, kind: str) -> str:
    """Right for any text."""
    cast = f"try_cast(trim({text}) AS {kind})"
    if kind in (INSTANT, "DATE"):
        pattern = _INSTANT if kind == INSTANT else rf"{_DAY}([T ]0?0:00:00(\.0+)?)?"
        return f"CASE WHEN {_matches(_respelt(text), pattern)} THEN try_cast({_respelt(text)} AS {kind}) END"
    if kind in INTEGERS or kind.startswith("DECIMAL"):
        scale = 0 if kind in INTEGERS else kind.rstrip(")").split(",")[1]
        plain = _matches(text, rf" *[+-]?(\d+\.?|\d*\.\d{{0,{scale}}}0*) *")
        # A spreadsheet writes a long number as 1.23457E+11, which has lost digits.
        exponent = _matches(text, r" *[+-]?(\d{1,3}(\.\d\d?)?[eE]\+?|\d+(\.\d{1,14})?[eE]-)\d+ *")
        exact = f"{exponent} AND {cast}::DOUBLE = try_cast({text} AS DOUBLE)"
        return f"CASE WHEN {plain} OR ({exact}) THEN {cast} END"
    return quick(f"trim({text})", kind)


def strict(text: str, kind: str, exact_text: str | None = None) -> str:
    """`exact_text` is a costlier form of the text that has all its digits."""
    return text if kind == "VARCHAR" else f"coalesce({quick(text, kind)}, {careful(exact_text or text, kind)})"


def timed(text: str, form: str) -> str:
    """An instant from an epoch number, or from text in a strptime pattern."""
    if form not in EPOCHS:
        return f"try_cast(try_strptime(trim({text}), {literal(form)}) AS {INSTANT})"
    # Decimals keep a fraction of a second exact. Too many digits give NULL, and not an overflow.
    unit = EPOCHS[form]
    digits = 18 - len(str(unit)) + 1
    whole = f"CASE WHEN {_matches(text, rf'-?[0-9]{{1,{digits}}}')} THEN {text}::BIGINT * {unit} END"
    fraction = f"(try_cast({text} AS DECIMAL({digits + 6},6))::DECIMAL(38,6) * {unit})::BIGINT"
    return f"make_timestamptz(coalesce({whole}, {fraction}))"
