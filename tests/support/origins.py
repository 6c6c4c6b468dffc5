"""Real servers for collectors to read from and write to, each on a loopback port of its own."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import confluent_kafka
import pika
import psycopg
from kafka import KafkaAdminClient

from tests.support.collecting import until
from tests.support.private import Private, free_port, running
from twintide.core.inputs.topics import Topics, listens
from twintide.core.protocol.patience import Patience
from twintide.infra import process, stack
from twintide.infra.service import LOOPBACK
from twintide.infra.services.kafka import CONTROLLER_PORT, KAFKA, PORT

PASSWORD = "p@ss/w%rd:0f-the-test"


class Server:
    """A process, with those that it starts."""

    def __init__(self, command, port, log, **options):
        self.port, self._command, self._log, self._options = port, list(map(str, command)), log, options
        self.start()

    def start(self):
        with self._log.open("ab") as output:
            self._process = subprocess.Popen(
                self._command, stdout=output, stderr=output, start_new_session=True, **self._options
            )
        try:
            until(lambda: listens(f"{LOOPBACK}:{self.port}") or self._process.poll() is not None)
            assert self._process.poll() is None, self._log.read_text()
        except BaseException:
            self.close()
            raise

    def close(self, request=signal.SIGKILL):
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, request)
            self._process.wait()
            until(lambda: not listens(f"{LOOPBACK}:{self.port}"))


@contextmanager
def postgresql():
    """Yields a connection, and the settings of a collector that logs in as it did."""
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    # PostgreSQL refuses to run as root, and its own user can't enter pytest's folders.
    user = {"user": "postgres", "group": "postgres"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, **user)
        setup = [programs / "initdb", "data", "-N", "-E", "UTF8", "-U", "reader", "-A", "scram-sha-256"]
        subprocess.run([*setup, "--pwfile", "password"], cwd=folder, check=True, capture_output=True, **user)
        command = [programs / "postgres", "-D", "data", "-h", LOOPBACK, "-p", port, "-k", ""]
        url = f"postgresql://reader@{LOOPBACK}:{port}/postgres"

        def connect():
            with suppress(psycopg.OperationalError):
                return psycopg.connect(url, password=PASSWORD, autocommit=True)

        server = Server(command, port, folder / "log", cwd=folder, **user)
        try:
            with until(connect) as connection:
                yield connection, {"url": url, "password": PASSWORD}
        finally:
            server.close(signal.SIGQUIT)


@contextmanager
def rabbitmq(folder):
    folder.mkdir()
    port, mapper = free_port(), free_port()
    settings = [f"listeners.tcp.1 = {LOOPBACK}:{port}", "default_user = reader", f"default_pass = {PASSWORD}"]
    (folder / "rabbitmq.conf").write_text("\n".join([*settings, "disk_free_limit.absolute = 1MB\n"]))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "ERL_EPMD_PORT": str(mapper),
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "RABBITMQ_NODENAME": f"test{port}@localhost",
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder / "logs"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
    }
    options = {"env": environment, "cwd": folder}
    # Erlang would otherwise start its port mapper as a daemon, and leave it running.
    with (
        closing(Server(["epmd"], mapper, folder / "epmd.log", **options)),
        closing(Server(["/usr/lib/rabbitmq/bin/rabbitmq-server"], port, folder / "log", **options)) as server,
    ):
        yield server, {"url": f"amqp://reader@{LOOPBACK}:{port}", "password": PASSWORD}


def publish(server, queue, bodies):
    """Returns once the messages are on the broker's disk."""
    login, confirmed, bodies = pika.PlainCredentials("reader", PASSWORD), set(), list(bodies)

    def confirm(frame):
        if isinstance(method := frame.method, pika.spec.Basic.Ack):
            confirmed.update(range(1 if method.multiple else method.delivery_tag, method.delivery_tag + 1))

    parameters = pika.ConnectionParameters(LOOPBACK, server.port, credentials=login, stack_timeout=60)
    with pika.Connection(parameters, timeout=60) as connection:
        channel = connection.channel(timeout=60)
        channel.queue_declare(queue, durable=True, timeout=60)
        channel.confirm_delivery(confirm, timeout=60)
        for body in bodies:
            channel.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2))
        until(lambda: len(confirmed) == len(bodies))


@contextmanager
def ftp(folder):
    """Yields the folder that is served, and a collector's settings."""
    (files := folder / "files").mkdir(parents=True)
    port = free_port()
    command = [sys.executable, "-m", "pyftpdlib", "-i", LOOPBACK, "-p", port, "-d", folder, "-u", "reader"]
    with closing(Server([*command, "-P", PASSWORD], port, folder / "log")):
        yield files, {"url": f"ftp://reader@{LOOPBACK}:{port}/files", "password": PASSWORD}


@contextmanager
def sftp(folder):
    (files := folder / "files").mkdir(parents=True)
    port = free_port()
    for key in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known").write_text(f"[{LOOPBACK}]:{port} {(folder / 'host.pub').read_text()}")
    settings = {
        "ListenAddress": f"{LOOPBACK}:{port}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "client.pub",
        "AuthenticationMethods": "publickey",
        "StrictModes": "no",
        "PidFile": "none",
        "DisableForwarding": "yes",
        "ForceCommand": "internal-sftp -R",
        "Subsystem": "sftp internal-sftp",
    }
    (folder / "config").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with closing(Server(["/usr/sbin/sshd", "-D", "-e", "-f", folder / "config"], port, folder / "log")):
        keys = {"identity": str(folder / "client"), "known_hosts": str(folder / "known")}
        yield files, {"url": f"sftp://{getpass.getuser()}@{LOOPBACK}:{port}{files}", **keys}


class Broker:
    """The stack's Kafka, on other ports."""

    def __init__(self, folder):
        ports = {PORT: free_port(), CONTROLLER_PORT: free_port()}
        self.address = f"{LOOPBACK}:{ports[PORT]}"

        def configuration(data):
            files = dict(KAFKA.configuration(data))
            for usual, own in ports.items():
                files = {name: text.replace(f":{usual}", f":{own}") for name, text in files.items()}
            return files

        def probe():
            socket.create_connection((LOOPBACK, ports[PORT]), timeout=2).close()
            with closing(KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=3000)) as admin:
                admin.list_topics()

        daemons = (replace(KAFKA.daemons[0], ports=tuple(ports.values())),)
        self._service = Private(KAFKA.name, KAFKA.jars, "", daemons, configuration, probe, KAFKA.setup, place=folder)

    def running(self):
        return running(self._service)

    def kill(self):
        pid_file = self._service.pid_file(self._service.daemons[0])
        os.kill(process.live_pid(pid_file), signal.SIGKILL)
        until(lambda: not process.live_pid(pid_file))

    def start(self):
        stack.up([self._service])


def messages(address, topic):
    """All that a topic holds, in order within each partition."""
    with closing(Topics([address])) as topics:
        extent = Patience(seconds=60).call(lambda: topics.extent(topic))
    if extent is None:
        return []
    settings = {"bootstrap.servers": address, "group.id": "reader", "enable.auto.commit": False, "log_level": 0}
    found = []
    with closing(confluent_kafka.Consumer(settings | {"fetch.wait.max.ms": 20})) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(topic, partition, 0) for partition in extent.latest])

        def has_all():
            found.extend(message for message in consumer.consume(100_000, 0.05) if not message.error())
            return len(found) >= sum(extent.latest.values())

        until(has_all)
    return found
