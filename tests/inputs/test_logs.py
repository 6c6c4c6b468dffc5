"""Access logs, and logs that a pattern reads."""

from datetime import UTC, datetime

import pytest

from tests.support.samples import DAY, previewed, read
from twintide.core.errors import UsageError
from twintide.core.inputs import records
from twintide.core.project.spec import Source

START = "10.0.0.1 - - [01/Mar/2026:18:00:00 +0800]"
PLAIN = {
    "client": "10.0.0.1",
    "user": None,
    "ts": datetime(2026, 3, 1, 10, tzinfo=UTC),
    "method": "GET",
    "path": "/a?b=%20",
    "protocol": "HTTP/1.1",
    "status": 200,
    "bytes": 5,
    "referrer": None,
    "agent": None,
}
COMMON = f'{START} "GET /a?b=%20 HTTP/1.1" 200 5'
NO_REQUEST = {"method": None, "path": None, "protocol": None}


def logged(line):
    return previewed(line, Source(files="*", format="access_log"))


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        (COMMON, {}),
        (f'{COMMON} "-" "-"\r\n', {}),
        (f'{COMMON} 0.004 "upstream"', {}),
        (f'{COMMON} "http://r/" "curl/8 (x)"', {"referrer": "http://r/", "agent": "curl/8 (x)"}),
        (f'{COMMON} "-" "curl" "10.1.1.1, 10.2.2.2" rt=0.1', {"agent": "curl"}),
        (f'{COMMON} "-" "cut o', {"agent": "cut o"}),
        (rf'{COMMON} "-" "a \"b\" \\" 7', {"agent": 'a "b" \\'}),
        (rf'{COMMON} "-" "a \x22\xE4\xB8\xAD\x22 \\x41"', {"agent": 'a "中" \\x41'}),
        (rf'{COMMON} "-" "\xff"', {"agent": r"\xff"}),
        (COMMON.replace("10.0.0.1", "2001:db8::1"), {"client": "2001:db8::1"}),
        (COMMON.replace("- -", "- night shift"), {"user": "night shift"}),
        (COMMON.replace("- -", '- ""'), {}),
        (f'{START} "-" 408 -', NO_REQUEST | {"status": 408, "bytes": 0}),
        (f'{START} "" 400 0 "-" "-"', NO_REQUEST | {"status": 400, "bytes": 0}),
        (rf'{START} "\x16\x03\x01 x" 200 5', NO_REQUEST),
        (f'{START} "GET /a b" 200 5', {"path": "/a b", "protocol": None}),
        (rf'{START} "GET /a \"b\" HTTP/1.1" 200 5', {"path": '/a "b"'}),
    ],
)
def test_a_line_as_servers_write_it(line, changes):
    assert logged(line).rows.to_pylist() == [PLAIN | changes]


@pytest.mark.parametrize("line", [START, f'{START} "GET /a', f"shop:443 {COMMON}", COMMON[:-2], "[error] no such file"])
def test_another_line_is_rejected(line):
    assert logged(line).rejects["reason"].to_pylist() == ["the record is not in the common or combined log format"]


def test_a_pattern_reads_any_script_in_any_encoding():
    pattern = r"^(?P<ts>\S+) (?P<Centre>\w+)(:(?<ms>[(\d]+))?( (?P<unused>x))?$"
    format = {"type": "regex", "pattern": pattern, "encoding": "gb18030"}
    text = f"{DAY} 北京:12\r\n{DAY} oslo x\n{DAY} a、b\n{DAY} a:(\n"
    assert read(text, format, {"centre": "varchar", "ms": "integer"}) == (
        [("北京", 12), ("oslo", None)],
        ["the record does not match the pattern", 'ms: "(" is not a valid integer'],
    )


@pytest.mark.parametrize("step", [7, 40, 1 << 20])
def test_a_record_goes_on_until_a_line_starts_the_next(monkeypatch, step):
    monkeypatch.setattr(records, "READ_BYTES", step)
    format = {"type": "regex", "pattern": r"^(?P<ts>\S+) (?P<text>.*)", "start": r"\d{4}-"}
    text = f"banner\n{DAY} one\n{DAY} two\r\n  at {DAY}\r\n\r\n  end\r\n\r\n{DAY} three\n more"
    rows, reasons = read(text, format, {"text": "varchar"})
    assert rows == [("one",), (f"two\n  at {DAY}\n\n  end",), ("three\n more",)]
    assert len(reasons) == 1


def test_a_pattern_that_cannot_work_is_refused():
    with pytest.raises(UsageError, match=r"format\.pattern: .*without look-around"):
        read("x", {"type": "regex", "pattern": r"(?P<ts>.+)(?=x)"})
    with pytest.raises(ValueError, match=r"the pattern has no group centre\. Did you mean center"):
        read("x", {"type": "regex", "pattern": r"(?P<ts>.+) (?P<center>.+)"}, {"centre": "varchar"})
