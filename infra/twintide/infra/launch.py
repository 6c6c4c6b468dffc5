"""Starting those of a service's daemons that aren't running."""

import socket
import subprocess
from pathlib import Path

from twintide.core.errors import TwintideError
from twintide.infra import process
from twintide.infra.jars import fetch
from twintide.infra.java import find_java
from twintide.infra.service import LOOPBACK, Service


def launch(service: Service) -> None:
    """Returns once the processes exist, which is before they answer."""
    stopped = [daemon for daemon in service.daemons if not process.live_pid(service.pid_file(daemon))]
    if not stopped:
        return
    for daemon in stopped:
        for port in daemon.ports:
            _require_free(port, service)
    java = java_command(service)
    _configure(service)
    _set_up(service, java)
    # YARN's containers inherit this, unless their application names another Java.
    with_home = ["env", f"JAVA_HOME={Path(java[0]).parent.parent}"]
    for daemon in stopped:
        process.start([*with_home, *java, *daemon.arguments], service.pid_file(daemon), service.log)


def _require_free(port: int, service: Service) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise TwintideError(
            f"{service.name} needs port {port}, which is taken. Stop the program that listens on it and try again."
        ) from error


def java_command(service: Service) -> list[str]:
    java = find_java()
    classpath = ":".join(map(str, [service.folder / "conf", *fetch(service.jars)]))
    return [str(java), "-Djava.net.preferIPv4Stack=true", "-XX:+ExitOnOutOfMemoryError", "-cp", classpath]


def _configure(service: Service) -> None:
    conf = service.folder / "conf"
    conf.mkdir(parents=True, exist_ok=True)
    for name, text in service.configuration(service.folder / "data").items():
        (conf / name).write_text(text, encoding="utf-8")


def _set_up(service: Service, java: list[str]) -> None:
    done = service.folder / "data" / "set-up"
    if not service.setup or done.exists():
        return
    done.parent.mkdir(exist_ok=True)
    with service.log.open("ab") as log:
        step = subprocess.run([*java, *service.setup], cwd=service.folder, stdout=log, stderr=log, check=False)
    if step.returncode:
        raise TwintideError(f"{service.name} couldn't prepare its data folder. See why in {service.log}")
    done.touch()
