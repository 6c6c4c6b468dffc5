"""Kafka: one process that is both the broker and the KRaft controller."""

import socket
from contextlib import closing
from pathlib import Path

from twintide.infra.service import LOOPBACK, Daemon, Service
from twintide.infra.services.formats import properties

PORT = 9092
CONTROLLER_PORT = 9093
_CLUSTER_ID = "dHdpbnRpZGUtc3RhY2stMQ"
_SETTINGS = "conf/server.properties"


def _configuration(data: Path) -> dict[str, str]:
    server = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://{LOOPBACK}:{PORT},CONTROLLER://{LOOPBACK}:{CONTROLLER_PORT}",
        "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{PORT}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{LOOPBACK}:{CONTROLLER_PORT}",
        "log.dirs": data / "topics",
        "auto.create.topics.enable": "false",
        # Groups and transactions keep their state in topics that by default need three brokers.
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "share.coordinator.state.topic.replication.factor": 1,
        "share.coordinator.state.topic.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 16 << 20,
    }
    logging = {
        "org.slf4j.simpleLogger.defaultLogLevel": "warn",
        "org.slf4j.simpleLogger.showDateTime": "true",
        "org.slf4j.simpleLogger.dateTimeFormat": "yyyy-MM-dd HH:mm:ss,SSS",
    }
    return {"server.properties": properties(server), "simplelogger.properties": properties(logging)}


def _list_topics() -> object:
    from kafka import KafkaAdminClient

    # The client would wait out its timeout on a closed port, and log each refusal.
    socket.create_connection((LOOPBACK, PORT), timeout=2).close()
    with closing(KafkaAdminClient(bootstrap_servers=KAFKA.url, bootstrap_timeout_ms=3000)) as admin:
        return admin.list_topics()


KAFKA = Service(
    name="kafka",
    jars="kafka",
    url=f"{LOOPBACK}:{PORT}",
    daemons=(Daemon("broker", (PORT, CONTROLLER_PORT), ("-Xmx1g", "kafka.Kafka", _SETTINGS)),),
    configuration=_configuration,
    probe=_list_topics,
    setup=("kafka.tools.StorageTool", "format", "--ignore-formatted", "-t", _CLUSTER_ID, "-c", _SETTINGS),
)
