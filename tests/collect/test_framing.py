from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.samples import read, source
from twintide.collect.framing import Framer, records_of
from twintide.collect.groups import Group
from twintide.collect.to_folder import FolderSink
from twintide.core.project.collectors import Socket

seeded = settings(derandomize=True, deadline=None, database=None)
cuts = st.lists(st.integers(0, 300))


def framed(data, at, *, syslog):
    framer, edges = Framer(syslog=syslog), sorted({0, len(data), *(min(n, len(data)) for n in at)})
    frames = [frame for start, end in pairwise(edges) for frame in framer.feed(data[start:end])]
    return [*frames, *framer.end()], framer.fault


@seeded
@given(st.lists(st.binary(), min_size=1), cuts, st.sampled_from([b"", b"\n"]))
def test_counted_frames_survive_any_cut(bodies, at, between):
    frames = [b"<13>" + body for body in bodies]
    data = between.join(b"%d %s" % (len(frame), frame) for frame in frames)
    assert framed(data, at, syslog=True) == (frames, None)


@seeded
@given(st.binary(), cuts)
def test_any_bytes_are_lines(data, at):
    frames, fault = framed(data, at, syslog=False)
    assert (frames, fault) == (data.split(b"\n"), None)
    expected = list(filter(None, (frame.rstrip(b"\r\0") for frame in frames)))
    assert records_of(frames, Socket(listen="1")).values.to_pylist() == expected


def test_a_frame_that_is_too_long_is_refused_by_its_count():
    framer = Framer(syslog=True)
    assert (framer.feed(b"5 <13>a999999999 <13>"), framer.fault) == ([b"<13>a"], "too_large")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (b"<190>Mar  1 10:00:00 web1 nginx: ", b'10.0.0.1 - - [01/Mar/2026:10:00:00 +0000] "GET /"'),
        (b"<13>Mar 11 10:00:00 cron[12]: ", b"no host: here"),
        (b"<13>Mar 11 10:00:00 fe80::1 app: ", b"\xd6\xd0\xce\xc4"),
        (b"<13>2026-03-01T10:00:00+08:00 gate app: ", b'{"a": 1}'),
        (b"<13>Mar 11 10:00:00 gate ", b'{"a": 1}'),
        (b"<34>1 2026-03-01T10:00:00Z gate su - ID47 - \xef\xbb\xbf", b"two\nlines"),
        (b'<34>1 - - - - - [a@1 x="]\\""][b@1] ', b"[kept]"),
        (b"<34>", b"bare"),
        (b"", b"no header"),
    ],
)
def test_syslogs_header_is_taken_off(header, message):
    for kept, expected in (("message", message), ("whole", header + message)):
        assert records_of([header + message], Socket(listen="1", syslog=kept)).values.to_pylist() == [expected]


def test_rows_with_no_header_land_under_the_fields_that_are_read(tmp_path):
    columns = {"twice": {"type": "integer", "sql": "2 * n"}, "n": {"type": "integer", "field": "Count"}}
    spec = source("csv", columns)
    FolderSink(tmp_path, spec, "c").write(Group(pa.array([b"2026-03-01,4"]), None))
    (landed,) = tmp_path.iterdir()
    assert read(landed.read_bytes(), "csv", columns) == ([(8, 4)], [])
