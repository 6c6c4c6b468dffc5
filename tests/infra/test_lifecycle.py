"""Starting and stopping, with a shell script in the place of Java."""

import os
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from twintide.core.errors import TwintideError, UsageError
from twintide.infra import pin, process, stack
from twintide.infra.service import LOOPBACK, Daemon, Service
from twintide.infra.services.formats import properties


@pytest.fixture
def service(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Service]:
    """A service whose `java` runs its last argument as a shell command."""
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text('#!/bin/sh\nfor last; do :; done\neval "$last"\n')
    java.chmod(0o755)
    (tmp_path / "release").write_text('JAVA_VERSION="17"')
    (tmp_path / "demo.txt").touch()
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr(pin, "PINS", tmp_path)
    service = Service(
        name="demo",
        jars="demo",
        url=LOOPBACK,
        daemons=(Daemon("first", (), ("exec sleep 600",)), Daemon("second", (), ("exec sleep 600",))),
        configuration=lambda data: {},
        probe=lambda: None,
        setup=("echo once >> data/formatted",),
    )
    yield service
    stack.down([service])


def refuse() -> None:
    raise ConnectionRefusedError


def test_up_starts_only_what_is_stopped(service: Service) -> None:
    stack.up([service])
    before = stack.status(service)
    process.stop(service.pid_file(service.daemons[1]))
    assert not stack.status(service).running
    stack.up([service])
    after = stack.status(service)
    assert after.running
    assert after.pids["first"] == before.pids["first"]
    assert after.pids["second"] != before.pids["second"]
    assert (service.folder / "data" / "formatted").read_text() == "once\n"


def test_down_keeps_the_data_unless_it_wipes(service: Service) -> None:
    stack.up([service])
    stack.down([service])
    assert stack.status(service).pids == {}
    assert (service.folder / "data" / "formatted").exists()
    stack.down([service], wipe=True)
    assert not service.folder.exists()


def test_down_spares_a_process_that_was_given_an_old_pid(service: Service) -> None:
    service.folder.mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        service.pid_file(service.daemons[0]).write_text(str(bystander.pid))
        assert stack.status(service).pids == {}
        stack.down([service])
    assert bystander.returncode == 0


def test_a_process_that_ignores_the_request_is_killed(tmp_path: Path) -> None:
    pid_file = tmp_path / "deaf.pid"
    os.mkfifo(tmp_path / "ready")
    process.start(["sh", "-c", "trap '' TERM; echo > ready; exec sleep 600"], pid_file, tmp_path / "log")
    (tmp_path / "ready").read_text()
    process.stop(pid_file, grace_seconds=0.5)
    assert process.live_pid(pid_file) is None


def test_a_taken_port_starts_nothing(service: Service) -> None:
    with socket.create_server((LOOPBACK, 0)) as listener:
        port = listener.getsockname()[1]
        first, second = service.daemons
        with pytest.raises(TwintideError, match=f"demo needs port {port}, which is taken"):
            stack.up([replace(service, daemons=(first, replace(second, ports=(port,))))])
    assert stack.status(service).pids == {}


def test_a_dead_process_is_reported_with_its_log(service: Service) -> None:
    with pytest.raises(TwintideError, match="demo stopped while it was starting") as raised:
        stack.up([replace(service, daemons=(Daemon("first", (), ("echo no heap; exit 1",)),), probe=refuse)])
    assert str(raised.value).endswith(str(service.log))
    assert service.log.read_text() == "no heap\n"


def test_a_service_that_never_answers_is_reported(service: Service) -> None:
    with pytest.raises(TwintideError, match="demo didn't answer within 0 s"):
        stack.up([replace(service, probe=refuse)], timeout_seconds=0)


def test_an_unknown_service_suggests_the_nearest() -> None:
    with pytest.raises(UsageError, match="Did you mean kafka"):
        stack.select(["kafak"])


def test_properties_spell_any_path_in_ascii() -> None:
    assert properties({"log.dirs": "/家/🌊"}) == "log.dirs=/\\u5bb6/\\ud83c\\udf0a\n"
