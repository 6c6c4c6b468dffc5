import os

import pytest

from tests.support.landed import HEADER, SOURCE, Folder
from tests.support.world import World
from twintide.core.inputs import landing


@pytest.fixture(params=[False, True], ids=["running", "restarted"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(landing, "QUIET_SECONDS", 86_400)
    return Folder(tmp_path, request.param)


def test_growth_is_read_once(folder):
    folder.append("a", HEADER + "t,1\n")
    assert folder.read() == ["a:2 t,1"]
    assert folder.read() == []
    folder.append("a", "t,2\n")
    assert folder.read() == ["a:3 t,2"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_written_byte_by_byte_gives_whole_records(folder, end):
    found = []
    for character in f'Title{end}ts,n{end}t,12{end}t,"a{end}b"{end}t,3{end}':
        folder.append("a", character)
        found += folder.read()
    assert found == ["a:3 t,12", f'a:4 t,"a{end}b"', "a:6 t,3"]


def test_a_last_line_without_its_end_waits_until_the_file_is_quiet(folder):
    folder.append("a", HEADER + "t,1")
    assert folder.read() == []
    os.utime(folder.path / "a", (0, 0))
    assert folder.read() == ["a:2 t,1"]
    folder.append("a", "\nt,2\n")
    assert folder.read() == ["a:3 t,2"]


def test_a_renamed_file_goes_on_and_a_copy_starts_again(folder):
    folder.append("a", HEADER + "t,1\n")
    folder.read()
    folder.append("a", "t,2\n")
    folder.rename("a", "b")
    assert folder.read() == ["b:3 t,2"]
    folder.append("c", HEADER + "t,1\n")
    assert folder.read() == ["c:2 t,1"]


@pytest.mark.parametrize("rows", [1, 2000])
def test_rotation_loses_and_repeats_nothing(folder, rows):
    folder.append("log", HEADER + "t,0\n" * rows)
    assert len(folder.read(complete=True)) == rows
    for n in (1, 2, 3):
        folder.append("log", f"t,late {n}\n")
        if n > 1:
            folder.rename("log.1", "log.2")
        folder.rename("log", "log.1")
        folder.append("log", HEADER + f"t,{n}\n" * rows)
        expected = [*(f"log:{line + 2} t,{n}" for line in range(rows)), f"log.1:{rows + 2} t,late {n}"]
        assert (folder.read(complete=True), folder.landing.stopped) == (expected, {})


@pytest.mark.parametrize("replacement", ["", HEADER + "t,7\n", HEADER + "t,7\nt,8\n"])
def test_a_replaced_file_stops_alone_until_it_is_renamed(folder, replacement):
    folder.append("a", HEADER + "t,1\n")
    folder.read()
    (folder.path / "a").write_text(replacement)
    folder.append("b", HEADER + "t,2\n")
    assert folder.read() == ["b:2 t,2"]
    assert folder.landing.stopped["in/a"].startswith("in/a has changed within the 9 bytes that were read.")
    folder.rename("a", "c")
    assert (len(folder.read()), folder.landing.stopped) == (replacement.count("t,"), {})


def test_answers_name_a_stopped_file_until_it_is_restored(tmp_path):
    file, text = tmp_path / "in" / "a.csv", HEADER + "2026-03-01,1\n"
    file.parent.mkdir()
    world = World(tmp_path, {"events": SOURCE}, {"v": "SELECT count(*) AS n FROM events"})
    for content, count, gaps in [(text, 1, 0), (HEADER, 1, 1), (text + "2026-03-01,2", 2, 0)]:
        file.write_text(content)
        world.commit()
        world.batch()
        answer = world.reader.view("v")
        assert answer.rows["n"].to_pylist() == [count]
        assert ["in/a.csv has changed" in gap.detail for gap in answer.gaps] == [True] * gaps
