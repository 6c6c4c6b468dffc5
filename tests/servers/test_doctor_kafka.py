"""`doctor` on real brokers."""

import pytest

from tests.support.doctor import assert_found, findings, project_with
from tests.support.jobs import eventually
from tests.support.private import Private, free_port, running
from twintide.core.inputs.topics import listens
from twintide.infra.doctor import kafka
from twintide.infra.service import LOOPBACK, Daemon
from twintide.infra.services.formats import properties
from twintide.infra.services.kafka import KAFKA

pytestmark = pytest.mark.servers

DAY_MS = 86_400_000


def examined(root, topic, bootstrap=KAFKA.url):
    return findings(kafka, project_with(root, {"kafka": {"bootstrap": bootstrap}}, kafka={"topic": topic}))


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({}, "ok", "for 7 days"),
        ({"retention.ms": -1}, "ok", "for ever"),
        ({"retention.ms": 60_000}, "failed", "for 60 seconds, so they can go before they are sealed. Raise"),
        ({"retention.ms": DAY_MS // 4}, "warning", "for 6 hours"),
        ({"retention.bytes": 5_000_000}, "warning", "5,000,000 bytes"),
        ({"cleanup.policy": "compact", "retention.ms": 1}, "warning", "min.compaction.lag.ms"),
        ({"cleanup.policy": "compact", "min.compaction.lag.ms": 2 * DAY_MS}, "ok", "2 days before compaction"),
    ],
)
def test_a_topic_must_keep_records_until_they_are_sealed(site, admin, settings, status, words):
    configs = {key: str(value) for key, value in settings.items()}
    admin.create_topics({site.name: {"num_partitions": 2, "configs": configs}}, wait_for_metadata=True)
    eventually(lambda: assert_found(examined(site.root, site.name), f"topic {site.name}", "ok", "2 partitions"), 20)
    assert_found(examined(site.root, site.name), f"topic {site.name} retention", status, words)


def test_a_missing_topic_is_reported_and_not_made(site, admin):
    assert_found(examined(site.root, site.name), f"topic {site.name}", "failed", "no such topic")
    assert site.name not in admin.list_topics()


def test_a_broker_that_advertises_a_dead_address(tmp_path, closed_port):
    own, controller, dead = f"{LOOPBACK}:{free_port()}", f"{LOOPBACK}:{free_port()}", f"{LOOPBACK}:{closed_port}"
    settings = {
        "listeners": f"PLAINTEXT://{own},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{dead}",
        "controller.quorum.voters": f"1@{controller}",
    }

    def configuration(data):
        files = KAFKA.configuration(data)
        return {**files, "server.properties": files["server.properties"] + properties(settings)}

    def answers():
        assert listens(own)

    daemons = (Daemon("broker", (), KAFKA.daemons[0].arguments),)
    with running(Private("kafka", "kafka", own, daemons, configuration, answers, KAFKA.setup, place=tmp_path)):
        eventually(
            lambda: assert_found(
                examined(tmp_path, "any", own), "kafka brokers", "failed", dead, "advertised.listeners"
            )
        )
