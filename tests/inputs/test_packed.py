"""Compressed files and zip archives in a landing folder."""

import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd

import pytest

from tests.support.landed import HEADER, Folder
from twintide.core.inputs import landing, packed, records
from twintide.core.inputs.landing import Landing

LINES = [f"t,{n}" for n in range(3000)]
TEXT = (HEADER + "".join(f"{line}\n" for line in LINES)).encode()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "zst": zstd.compress, "xz": lzma.compress}
ALL = PACKERS | {"zip": lambda data: zipped({"m": data})}


@pytest.fixture(params=[False, True], ids=["running", "restarted"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(landing, "QUIET_SECONDS", 86_400)
    monkeypatch.setattr(records, "READ_BYTES", 5000)
    return Folder(tmp_path, request.param)


def values(folder, complete=False):
    return [each.partition(" ")[2] for each in folder.read(complete)]


@pytest.mark.parametrize("kind", ALL)
def test_a_file_is_taken_only_whole_and_only_once(folder, kind, monkeypatch):
    data, path = ALL[kind](TEXT), folder.path / f"a.{kind}"
    path.write_bytes(data[:-9])
    assert (folder.read(), folder.landing.stopped) == ([], {})
    folder.append("b", HEADER + "t,b\n")
    for found in (["t,b"], []):
        assert values(folder, complete=True) == found
        assert "is cut off or damaged" in folder.landing.stopped[f"in/a.{kind}"]
    path.write_bytes(data)
    assert (values(folder), folder.landing.stopped) == (LINES, {})
    folder.rename(path.name, f"c.{kind}")
    assert folder.read() == []
    monkeypatch.delattr(packed.Unpacked, "size")
    assert folder.read() == []


@pytest.mark.parametrize("kind", ALL)
def test_a_stream_that_stops_within_a_file_goes_on_from_there(folder, kind):
    (folder.path / f"a.{kind}").write_bytes(ALL[kind](TEXT))
    found, old = [], folder.landing
    while (table := next(old.read(complete=True), None)) is not None:
        found += table["value"].to_pylist()
        old = Landing(old.place, old.source, dict(old.files))
    assert found == [line.encode() for line in LINES]


@pytest.mark.parametrize("kind", PACKERS)
def test_a_log_that_is_rotated_and_compressed_is_not_read_again(folder, kind):
    (folder.path / "a").write_bytes(TEXT)
    assert values(folder) == LINES
    folder.rename("a", "a.1")
    (folder.path / f"a.1.{kind}").write_bytes(PACKERS[kind](TEXT))
    assert folder.read(complete=True) == []
    (folder.path / "a.1").unlink()
    assert folder.read(complete=True) == []

    folder.append("a", HEADER + "t,x\n")
    assert values(folder) == ["t,x"]
    folder.rename(f"a.1.{kind}", f"a.2.{kind}")
    (folder.path / "a").unlink()
    (folder.path / f"a.1.{kind}").write_bytes(PACKERS[kind](f"{HEADER}t,x\nt,unread\n".encode()))
    assert (values(folder, complete=True), folder.landing.stopped) == (["t,unread"], {})


def test_each_member_of_a_zip_archive_is_a_file(folder):
    members = {"d/": "", "d/a": "ts,n\nt,1", "__MACOSX/d/._a": "x", "d/.DS_Store": "x", "empty": "", "in.zip": "x"}
    (folder.path / "z.ZIP").write_bytes(zipped(members | {"b.gz": gzip.compress(b"n;ts\n2;t\n")}))
    assert folder.read(complete=True) == ["z.ZIP/d/a:2 t,1", "z.ZIP/b.gz:2 2;t"]
    assert list(folder.landing.stopped) == ["in/z.ZIP/in.zip"]
    assert folder.read(complete=True) == []


@pytest.mark.parametrize("kind", ALL)
def test_a_file_that_unpacks_to_too_much_is_stopped(folder, kind, monkeypatch):
    monkeypatch.setattr(packed, "FREE_BYTES", 1 << 20)
    monkeypatch.setattr(packed, "MOST_EXPANSION", 100)
    (folder.path / f"a.{kind}").write_bytes(ALL[kind](b"\n" * (8 << 20)))
    assert folder.read(complete=True) == []
    assert "unpacks to over 100 times its size" in folder.landing.stopped[f"in/a.{kind}"]
