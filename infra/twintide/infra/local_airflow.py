"""A real Airflow on this machine's loopback address, run from the Python environment that calls it."""

import base64
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from configparser import ConfigParser
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from twintide.core.errors import TwintideError
from twintide.infra.service import LOOPBACK

USER = "admin"
# Airflow's log server can only listen on all addresses. The API server reads the logs from the disk instead.
_COMPONENTS = (("api-server",), ("dag-processor",), ("scheduler", "--skip-serve-logs"))
_GRACE_SECONDS = 30


def host_name() -> str:
    """Where Airflow takes a task to be running."""
    return LOOPBACK


class LocalAirflow:
    """`folder` is its AIRFLOW_HOME, and holds all its state. The DAG files see the variables in `env`."""

    def __init__(self, folder: Path, dags: Path, env: Mapping[str, str]) -> None:
        self.folder, self.password = folder.absolute(), secrets.token_urlsafe(12)
        with socket.create_server((LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://{LOOPBACK}:{port}"
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._passwords = self.folder / "passwords.json"
        self._settings = {
            "core": {
                "dags_folder": str(dags.absolute()),
                "load_examples": "False",
                "parallelism": "3",
                "hostname_callable": f"{__name__}.host_name",
                "simple_auth_manager_users": f"{USER}:admin",
                "simple_auth_manager_passwords_file": str(self._passwords),
                "execution_api_server_url": f"{self.url}/execution/",
                "fernet_key": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
            },
            "api": {"host": LOOPBACK, "port": str(port), "base_url": self.url, "secret_key": secrets.token_hex()},
            "api_auth": {"jwt_secret": secrets.token_hex()},
        }
        # The caller's own Airflow settings could lead to a real database.
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self._env |= {"AIRFLOW_HOME": str(self.folder), **env}

    def command(self, *arguments: str) -> str:
        """Run `airflow` with these arguments, and return its output."""
        done = subprocess.run(_airflow(*arguments), env=self._env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise TwintideError(f"`airflow {' '.join(arguments)}` failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def request(self, method: str, path: str, body: object = None) -> Any:
        """Call the REST API as the administrator."""
        with httpx.Client(base_url=self.url, timeout=60, trust_env=False) as client:
            login = client.post("/auth/token", json={"username": USER, "password": self.password})
            headers = {"Authorization": f"Bearer {login.raise_for_status().json()['access_token']}"}
            return client.request(method, f"/api/v2/{path}", json=body, headers=headers).raise_for_status().json()

    @contextmanager
    def running(self, timeout_seconds: float = 300) -> Iterator[None]:
        """Start Airflow and wait until it lists the DAGs. Leaving the block stops it, and its tasks."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._passwords.write_text(json.dumps({USER: self.password}))
        settings = ConfigParser(interpolation=None)
        settings.read_dict(self._settings)
        with (self.folder / "airflow.cfg").open("w", encoding="utf-8") as file:
            settings.write(file)
        self.command("db", "migrate")
        with ExitStack() as stops:
            for name, *options in _COMPONENTS:
                with self._log(name).open("ab") as log:
                    # A session of its own keeps Ctrl-C from it, so that tasks can still report as they end.
                    self.processes[name] = subprocess.Popen(
                        _airflow(name, *options),
                        env=self._env,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )
                stops.callback(_stop, self.processes[name])
            self._await_dags(time.monotonic() + timeout_seconds)
            stops.callback(self._end_tasks)
            yield

    def require_running(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise TwintideError(f"Airflow's {name} has stopped. See why in {self._log(name)}")

    def _await_dags(self, deadline: float) -> None:
        while time.monotonic() < deadline:
            self.require_running()
            with suppress(httpx.TransportError):
                for error in self.request("GET", "importErrors")["import_errors"]:
                    raise TwintideError(f"Airflow can't load {error['filename']}:\n{error['stack_trace']}")
                if self.request("GET", "dags")["dags"]:
                    # The API for tasks is built at its first request, which a task may not outwait.
                    httpx.get(f"{self.url}/execution/health", timeout=60, trust_env=False).raise_for_status()
                    return
            time.sleep(1)
        raise TwintideError(f"Airflow lists no DAG yet. See why in the logs in {self.folder}")

    def _end_tasks(self) -> None:
        """A stopping scheduler starts no more tasks, but waits for those that run. Failing their runs kills them."""
        scheduler = self.processes["scheduler"]
        scheduler.terminate()
        with suppress(httpx.TransportError, subprocess.TimeoutExpired):
            for run in self.request("GET", "dags/~/dagRuns?state=running")["dag_runs"]:
                self.request("PATCH", f"dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'])}", {"state": "failed"})
            scheduler.wait(_GRACE_SECONDS)

    def _log(self, component: str) -> Path:
        return self.folder / f"{component}.log"


def _airflow(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "airflow", *arguments]


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Signal the whole group, which holds the component's workers."""
    with suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(_GRACE_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
