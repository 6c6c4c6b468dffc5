"""The stack's own Kafka, HBase and HDFS, on other ports and in a folder of the run, so that nothing else is hurt."""

import getpass
import re
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import happybase
import httpx
from kafka import KafkaAdminClient

from tests.support.private import Private, free_port, running
from tests.support.relay import Relay
from twintide.infra import process, stack
from twintide.infra.launch import launch
from twintide.infra.service import LOOPBACK
from twintide.infra.services import hbase, hdfs, kafka
from twintide.infra.services.hbase import HBASE
from twintide.infra.services.hdfs import HDFS
from twintide.infra.services.kafka import KAFKA

GATEWAYS = ("thrift", "thrift2")


class Servers:
    """Jobs, readers and the producer reach Kafka and both Thrift gateways only through relays."""

    def __init__(self, folder):
        self._folder = folder
        self._ports = {port: free_port() for each in (KAFKA, HBASE, HDFS) for d in each.daemons for port in d.ports}
        self._thrift = [self._ports[hbase.THRIFT_PORT], free_port()]
        self.kafka = Relay(self._at(kafka.PORT))
        self.gateways = {name: Relay(f"{LOOPBACK}:{port}") for name, port in zip(GATEWAYS, self._thrift, strict=True)}
        self.hdfs = f"hdfs://{self._at(hdfs.PORT)}"
        master, thrift = HBASE.daemons
        port = str(self._thrift[1])
        second = replace(thrift, name=GATEWAYS[1], ports=(int(port),), arguments=(*thrift.arguments, "-p", port))
        self._services = [
            self._moved(HBASE, (master, thrift, second), self._read_tables),
            self._moved(KAFKA, KAFKA.daemons, self._list_topics),
            self._moved(HDFS, HDFS.daemons, self._write_file),
        ]

    @contextmanager
    def running(self):
        with ExitStack() as opened:
            for relay in (self.kafka, *self.gateways.values()):
                opened.enter_context(closing(relay))
            opened.enter_context(running(*self._services))
            yield self

    def pid(self, name):
        service, daemon = self._find(name)
        return process.live_pid(service.pid_file(daemon))

    def dead(self):
        return [daemon.name for service in self._services for daemon in service.daemons if not self.pid(daemon.name)]

    def start(self, name):
        """Returns before it answers."""
        service, daemon = self._find(name)
        launch(replace(service, daemons=(daemon,)))

    def await_answers(self, name):
        stack.up([self._find(name)[0]])

    def hbase(self, gateway=0, seconds=120):
        return closing(happybase.Connection(LOOPBACK, self._thrift[gateway], timeout=seconds * 1000))

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.kafka.address, bootstrap_timeout_ms=3000))

    def webhdfs(self, method, path, operation, **arguments):
        return httpx.request(
            method,
            f"http://{self._at(hdfs.WEB_PORT)}/webhdfs/v1{path}",
            params={"op": operation, "user.name": getpass.getuser(), **arguments},
            headers={"X-XSRF-HEADER": "chaos"},
            follow_redirects=True,
            timeout=60,
            trust_env=False,
        ).raise_for_status()

    def _find(self, name):
        return next((each, daemon) for each in self._services for daemon in each.daemons if daemon.name == name)

    def _at(self, port):
        return f"{LOOPBACK}:{self._ports[port]}"

    def _moved(self, service, daemons, probe):
        def moved(text):
            text = re.sub(r"(?<=[:>])\d{4,5}\b", lambda port: str(self._ports.get(int(port[0]), port[0])), text)
            return re.sub(r"(advertised\.listeners.*//).*", rf"\g<1>{self.kafka.address}", text)

        def configuration(data):
            return {name: moved(text) for name, text in service.configuration(data).items()}

        daemons = tuple(replace(each, ports=tuple(self._ports.get(p, p) for p in each.ports)) for each in daemons)
        return Private(service.name, service.jars, "", daemons, configuration, probe, service.setup, place=self._folder)

    def _read_tables(self):
        for gateway in range(len(GATEWAYS)):
            with self.hbase(gateway, seconds=3) as connection:
                connection.tables()
                list(connection.table("hbase:namespace").scan(limit=1))

    def _list_topics(self):
        with self.admin() as admin:
            admin.list_topics()

    def _write_file(self):
        self.webhdfs("PUT", "/probe", "CREATE", overwrite="true")
