"""A project with one collector, `feed`, which runs as its users run it."""

import json
import os
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.private import free_port
from twintide.core.inputs.landing import file_records
from twintide.core.project.folder import matching_files, open_project
from twintide.infra.service import LOOPBACK

# A new context for each request would load all the certificates again.
_CLIENT = {"timeout": 60, "trust_env": False, "verify": ssl.create_default_context()}
SOURCE = {
    "files": "landing/*",
    "format": "json",
    "columns": {"n": "bigint", "uid": "varchar", "ts": "timestamp"},
    "time": "ts",
}


def record(n):
    return json.dumps({"n": n, "uid": f"u{n % 7}", "ts": "2026-03-01T10:00:00Z"}).encode()


def lines(numbers):
    return b"".join(record(n) + b"\n" for n in numbers)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It didn't happen in time."
        time.sleep(0.05)
    return found


def send_over_tcp(port, data):
    """Whether the collector confirmed it, by an orderly close."""
    with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=60) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.recv(1) == b""
    return False


def post(port, body, **headers):
    return httpx.post(f"http://{LOOPBACK}:{port}/", content=body, headers=headers, **_CLIENT)


class Copy:
    """One running collector."""

    def __init__(self, command, environment, log):
        self._log, self._port = log, free_port()
        with log.open("wb") as output:
            self.process = subprocess.Popen([*command, "--metrics", str(self._port)], env=environment, stderr=output)

    def log(self):
        return self._log.read_text()

    def await_log(self, text):
        until(lambda: text in self.log() or self.process.poll() is not None)
        assert text in self.log()
        return self

    def metric(self, name, **labels):
        text = httpx.get(f"http://{LOOPBACK}:{self._port}/metrics", **_CLIENT).text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        named = (sample for sample in samples if sample.name == f"twintide_collector_{name}")
        return sum(sample.value for sample in named if labels.items() <= sample.labels.items())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()
        return self.log()


class Feed:
    def __init__(self, root, collector, *, source=None, kafka=None, environment=None):
        """With `kafka`, the topic has the folder's name."""
        self.root, self.topic, self._copies = root, root.name, []
        self.environment = os.environ | {"TWINTIDE_PROFILE": "stack" if kafka else "local"} | (environment or {})
        spec = {
            "name": "feeds",
            "sources": {"events": SOURCE | {"kafka": self.topic} | (source or {})},
            "collectors": {"feed": {"source": "events", **collector}},
            "profiles": {"stack": {"kafka": {"bootstrap": kafka}}} if kafka else {},
        }
        root.mkdir(exist_ok=True)
        (root / "twintide.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        self._command = [sys.executable, "-m", "twintide.cli", "--project", str(root)]

    def start(self, *options):
        log = self.root / f"copy{len(self._copies)}.txt"
        self._copies.append(Copy([*self._command, "collect", "feed", *options], self.environment, log))
        return self._copies[-1]

    def run(self, *arguments, status=0):
        command = [*self._command, *arguments]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=180, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def once(self, status=0):
        return self.run("collect", "feed", "--once", "--verbose", status=status)

    def landed(self):
        """Records in order, as the stream would read them."""
        source = open_project(self.root, "local").source("events")
        files = matching_files(self.root, source.files)
        tables = (table for name in files for table in file_records(self.root / name, source))
        return [value for table in tables for value in table["value"].to_pylist()]

    def numbers(self):
        return [json.loads(value)["n"] for value in self.landed()]

    def await_numbers(self, numbers):
        until(lambda: set(self.numbers()) >= set(numbers))
        return self.numbers()

    def close(self):
        for copy in self._copies:
            copy.kill()
