"""Cutting what comes from a socket into records."""

import re

import pyarrow.compute as pc

from twintide.collect.groups import MOST_RECORD_BYTES, Group
from twintide.core.project.collectors import Socket

_COUNT = re.compile(rb"\s*(\d{1,10}) (?=<)")
_LONGEST_COUNT = 12
_RFC_5424 = r'1 (?:[^ ]+ ){5}(?:-|(?:\[(?:[^"\]]|"(?:[^"\\]|\\.)*")*\])+)(?: (?:\xef\xbb\xbf)?|$)'
_RFC_3164 = r"(?:[A-Z][a-z]{2} [ \d]?\d [\d:]{8}|\d{4}-\d\d-\d\dT[^ ]+) (?:[^ ]*[^ :] )?(?:[\w./-]+(?:\[\d+\])?: ?)?"
_SYSLOG_HEADER = rf"^<\d{{1,3}}>(?:{_RFC_5424}|{_RFC_3164})?"


class Framer:
    """One connection's lines. With syslog, a sender that opens with a length counts octets instead (RFC 6587)."""

    def __init__(self, *, syslog: bool) -> None:
        self._counting: bool | None = None if syslog else False
        self._rest = b""
        self.fault: str | None = None
        """Why the connection can't be read on. What came before the fault has been returned."""

    def feed(self, data: bytes) -> list[bytes]:
        data = self._rest + data
        if self._counting is None and (len(data) > _LONGEST_COUNT or not re.fullmatch(rb"\d* ?", data)):
            self._counting = bool(_COUNT.match(data))
        return self._counted(data) if self._counting else self._lines(data)

    def end(self) -> list[bytes]:
        """A last line needs no line end, but a counted frame must be whole."""
        if self._counting and self._rest.strip():
            self.fault = "cut_off"
        return [] if self._counting else [self._rest]

    def is_inside_record(self) -> bool:
        return bool(self._rest.strip())

    def _lines(self, data: bytes) -> list[bytes]:
        lines = data.split(b"\n")
        if len(data) > MOST_RECORD_BYTES and max(map(len, lines)) > MOST_RECORD_BYTES:
            self.fault = "too_large"
            return lines[: next(n for n, line in enumerate(lines) if len(line) > MOST_RECORD_BYTES)]
        self._rest = lines.pop()
        return lines

    def _counted(self, data: bytes) -> list[bytes]:
        frames, start = [], 0
        while count := _COUNT.match(data, start):
            length = int(count[1])
            if length > MOST_RECORD_BYTES:
                self.fault = "too_large"
            if self.fault or count.end() + length > len(data):
                break
            start = count.end() + length
            frames.append(data[count.end() : start])
        self._rest = data[start:].lstrip()
        if not count and len(self._rest) > _LONGEST_COUNT:
            self.fault = "cut_off"
        return frames


def records_of(frames: list[bytes], settings: Socket) -> Group:
    """Without line ends and empty frames and, if only the message is wanted, without syslog's header."""
    values = Group.of(frames).values
    if settings.syslog == "message":
        values = pc.replace_substring_regex(values, _SYSLOG_HEADER, "", max_replacements=1)
    # Trimming is for text, but this one looks only at bytes.
    values = pc.ascii_rtrim(values.view("string"), "\r\n\0").view("binary")
    return Group(values.filter(pc.greater(pc.binary_length(values), 0)))
