"""Lines of logs as SQL. Each layout gives the source's fields, the fault, and the rows that they are selected from."""

import re

from twintide.core.engine import listed, literal
from twintide.core.project.formats import PATTERN_PART
from twintide.core.project.spec import Source

_LINE = "CASE WHEN suffix(text, chr(10)) OR suffix(text, chr(13)) THEN rtrim(text, chr(10) || chr(13)) ELSE text END"
_WORD = r"\pL\pM\pN_"
# An address in second place means a field in front of the client's, such as a virtual host.
_BEFORE_REQUEST = r"[^ ]+ [^ ]*[^ 0-9a-f.:,][^ ]* .+ \[[^ \]]+ [^ \]]+\] "
_AFTER_REQUEST = r" (\d+|-) (\d+|-)( .*)?"
_QUOTE, _BACKSLASH = "\ufdd0", "\ufdd1"
"""They stand for escaped ones while a line is cut at its quotes. Unicode keeps them out of text."""


def widened(pattern: str) -> str:
    """With `\\w` for the letters of all scripts, where RE2 has only ASCII."""

    def widen(part: re.Match[str]) -> str:
        if part[0].startswith("["):
            return re.sub(r"\\.", lambda escape: _WORD if escape[0] == r"\w" else escape[0], part[0])
        return {r"\w": f"[{_WORD}]", r"\W": f"[^{_WORD}]"}.get(part[0], part[0])

    return PATTERN_PART.sub(widen, pattern)


def regex(source: Source) -> tuple[list[str], str, str]:
    form, wanted = source.format, [field.lower() for field in source.fields.values()]
    groups = [name for name in form.groups if name in wanted]

    def opened(part: re.Match[str]) -> str:
        """Capturing is most of the cost, so only what is read is captured."""
        return part[0] if not part[0].startswith("(") else "(" if (part["name"] or "").lower() in wanted else "(?:"

    pattern = f"{'(?s)' * bool(form.start)}({PATTERN_PART.sub(opened, form.pattern or '')})"
    names = listed(literal(f"g{n}") for n in range(len(groups) + 1))
    plain, wide = (f"regexp_extract(line, {literal(each)}, [{names}])" for each in (pattern, widened(pattern)))
    found = plain if plain == wide else f"CASE WHEN strlen(line) = length(line) THEN {plain} ELSE {wide} END"
    line = f"replace({_LINE}, chr(13) || chr(10), chr(10))" if form.start else _LINE

    def field(name: str) -> str:
        """Alternatives may each have a group of the same name."""
        return f"concat({listed(f'r.g{n}' for n, group in enumerate(groups, 1) if group == name)})"

    fault = "CASE WHEN r.g0 = '' THEN 'the record does not match the pattern' END"
    return list(map(field, wanted)), fault, f"(SELECT *, {found} AS r FROM (SELECT *, {line} AS line FROM texts))"


def access_log(source: Source) -> tuple[list[str], str, str]:
    """Cutting at quotes and spaces is several times as fast as capturing with a pattern."""
    masked = rf"""replace(replace(line, '\\', '{_BACKSLASH}'), '\"', '{_QUOTE}')"""
    # Apache writes an empty user as two quotes.
    rows = f"""SELECT *, string_split(replace(CASE WHEN escaped THEN {masked} ELSE line END, ' "" [', ' - ['), '"') AS q
        FROM (SELECT *, {_LINE} AS line, contains(text, '\\') AS escaped FROM texts)"""
    rows = f"""SELECT *, string_split(q[1], ' ') AS h, string_split(q[3], ' ') AS t,
        CASE WHEN regexp_matches(q[2], '^[A-Za-z_-]+ [^ ]') THEN string_split(q[2], ' ') END AS r FROM ({rows})"""
    rows = f"SELECT *, len(r) > 2 AND starts_with(r[-1], 'HTTP/') AS versioned, t[4:] = [''] AS combined FROM ({rows})"
    fields = {
        "client": "h[1]",
        "user": _unescaped("CASE WHEN len(h) = 6 THEN h[3] ELSE array_to_string(h[3:-4], ' ') END"),
        "ts": "ltrim(h[-3], '[') || ' ' || rtrim(h[-2], ']')",
        "method": "r[1]",
        "path": _unescaped(
            "CASE WHEN versioned AND len(r) = 3 THEN r[2] "
            "ELSE array_to_string(r[2:CASE WHEN versioned THEN -2 ELSE -1 END], ' ') END"
        ),
        "protocol": "CASE WHEN versioned THEN r[-1] END",
        "status": "t[2]",
        "bytes": "CASE WHEN t[3] = '-' THEN '0' ELSE t[3] END",
        "referrer": _unescaped("CASE WHEN combined THEN q[4] END"),
        "agent": _unescaped("CASE WHEN combined AND q[5] = ' ' THEN q[6] END"),
    }
    whole = (
        f"regexp_full_match(q[1], {literal(_BEFORE_REQUEST)}) AND regexp_full_match(q[3], {literal(_AFTER_REQUEST)})"
    )
    fault = f"CASE WHEN ({whole}) IS NOT TRUE THEN 'the record is not in the common or combined log format' END"
    named = listed(f"{sql} AS a_{name}" for name, sql in fields.items())
    wanted = [f"nullif(a_{field.lower()}, '-')" for field in source.fields.values()]
    return wanted, fault, f"(SELECT *, {named} FROM ({rows}))"


def _unescaped(field: str) -> str:
    """Both servers write other bytes as `\\xHH`. Where those aren't UTF-8, they stay so."""
    decoded = rf"coalesce(try(url_decode(replace(replace({field}, '%', '%25'), '\x', '%'))), {field})"
    return f"""CASE WHEN escaped THEN translate({decoded}, '{_QUOTE}{_BACKSLASH}', '"\\') ELSE {field} END"""
