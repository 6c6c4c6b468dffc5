from contextlib import closing

import pytest
from kafka import KafkaAdminClient

from tests.support.jobs import Site
from tests.support.servers import drop_archive, drop_store
from twintide.infra.services.kafka import KAFKA


@pytest.fixture
def admin():
    with closing(KafkaAdminClient(bootstrap_servers=KAFKA.url)) as client:
        yield client


@pytest.fixture
def site(tmp_path, admin):
    """A project on the stack. Its topics' names start with its own."""
    with closing(Site(tmp_path, "stack")) as site:
        yield site
    drop_store(site.name)
    drop_archive(site.name)
    if topics := [topic for topic in admin.list_topics() if topic.startswith(site.name)]:
        admin.delete_topics(topics)
