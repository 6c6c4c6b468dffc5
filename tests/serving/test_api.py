"""The HTTP API."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from fastapi.testclient import TestClient

from tests.support.jobs import Site
from tests.support.world import events_source
from twintide.serving.api import MOST_BODY_BYTES, create_app


@pytest.fixture
def client(shop):
    return TestClient(create_app(shop.reader), base_url="http://127.0.0.1")


def test_a_view_is_filtered_and_rolled_up(client):
    answer = client.get("/v1/views/hourly?shop=1&shop=2&from=2026-03-01&to=2026-03-01&by=country&grain=").json()
    assert answer["rows"] == [
        {"country": "CN", "n": 1, "users": 1, "mean": 2.0},
        {"country": "SG", "n": 3, "users": 2, "mean": 10.0},
    ]
    assert (answer["settled"], answer["position"]["commit"], answer["gaps"]) == (True, 2, [])
    assert answer["position"]["committed_at"].endswith("+08:00")


def test_parallel_queries_keep_their_own_parameters(client):
    def total(country):
        question = {"sql": "SELECT sum(amount) AS x FROM daily WHERE country = $c", "params": {"c": country}}
        return client.post("/v1/query", json=question).text

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(total, ["SG", "CN"] * 10))
    assert [re.search(r'"x": ([\d.]+)', answer)[1] for answer in answers] == ["30.00", "20.00"] * 10


def test_refusals_have_a_status_and_a_reason(client):
    json = {"content-type": "application/json"}
    for response, status, reason in [
        (client.get("/v1/views/nothing"), 404, "no view nothing"),
        (client.get("/v1/views/daily?contry=SG"), 400, "Did you mean country?"),
        (client.get("/v1/views/daily?limit=-1"), 400, "limit"),
        (client.post("/v1/query", json={"sql": "DROP VIEW daily"}), 400, "only one SELECT"),
        (client.post("/v1/query", json={"sql": "SELECT error('mine')"}), 400, "mine"),
        (client.post("/v1/query", json={"query": "SELECT 1"}), 400, "sql"),
        (client.post("/v1/query", content="{", headers=json), 400, "Invalid JSON"),
        (client.post("/v1/query", content='{"sql": "SELECT 1"}'), 415, "application/json"),
        (client.post("/v1/query", content=" " * (MOST_BODY_BYTES + 1), headers=json), 413, "longer than"),
    ]:
        assert (response.status_code, reason in response.json()["error"]) == (status, True), response.text
    assert client.get("/v1/views/daily", headers={"host": "elsewhere.example"}).status_code == 400


def test_serve_listens_on_loopback(tmp_path):
    with closing(Site(tmp_path, "local")) as site:
        site.write({"events": events_source({})}, {"total": "SELECT count(*) AS n FROM events"})
        site.apply()
        url = site.start("serve", "--port", "0").stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        assert httpx.get(f"{url}/v1/views/total", timeout=60, trust_env=False).json()["rows"] == [{"n": 0}]
