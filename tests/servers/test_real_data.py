"""Public data sets through `send`, Kafka, the stream and HBase, against values that were computed without Twintide."""

import pytest

pytestmark = pytest.mark.servers

VIEWS = {
    "cells": "SELECT count(DISTINCT (celllat, celllng)) AS cells FROM signals",
    "signals_a_day": "SELECT ts::date AS day, count(*) AS records FROM signals GROUP BY ALL",
    "sales": """
        SELECT invoicedate::date AS day, country, count(*) AS lines, count(DISTINCT invoiceno) AS invoices,
               count(DISTINCT customerid) AS customers, sum(quantity * unitprice) AS revenue
        FROM retail GROUP BY ALL
    """,
}
SIGNALS = {
    "format": "csv",
    "columns": {"days": "varchar", "times": "varchar", "celllat": "double", "celllng": "double"},
    "time": {"column": "ts", "sql": "strptime(days || lpad(times, 6, '0'), '%Y%m%d%H%M%S')"},
}
RETAIL = {
    "format": "csv",
    "columns": {
        "invoiceno": "varchar",
        "description": "varchar",
        "quantity": "integer",
        "invoicedate": "timestamp",
        "unitprice": "decimal(18,2)",
        "customerid": "bigint",
        "country": "varchar",
    },
    "time": "invoicedate",
}


def test_both_layers_give_the_published_values(site, real_data):
    sources = {"signals": SIGNALS, "retail": RETAIL}
    topics = {name: {**source, "kafka": {"topic": f"{site.name}-{name}"}} for name, source in sources.items()}
    site.write(topics, VIEWS, timezone="Asia/Shanghai")
    site.run("send", "signals", real_data / "signaling" / "signaling.csv")
    site.run("send", "retail", *sorted((real_data / "retail").glob("*.csv")))

    for job, settled in [(["stream", "--once"], False), (["batch"], True)]:
        site.run(*job)
        days = site.json("query", "signals_a_day", "--from", "2021-10-25", "--to", "2021-10-29")
        assert [row["records"] for row in days["rows"]] == [24, 4039, 4001, 3867, 1410]
        assert site.json("query", "FROM cells")["rows"] == [{"cells": 3003}]
        sales = site.json("query", "sales", "--by", "")
        assert sales["rows"] == [{"lines": 42481, "invoices": 2025, "customers": 948, "revenue": "748957.02"}]
        assert days["settled"] == sales["settled"] == settled
        counts = site.json("status")["sources"]
        assert {name: (each["accepted"], each["rejected"], each["lag"]) for name, each in counts.items()} == {
            "signals": (13341, 0, 0),
            "retail": (42481, 0, 0),
        }


@pytest.mark.parametrize("way", ["kafka", "files"])
def test_both_layers_give_the_published_values_of_web_logs(site, real_data, way):
    files = {"web": sorted(real_data.glob("access-log/*.log")), "nasa": sorted(real_data.glob("nasa/*.tsv"))}
    epoch = {"column": "time", "format": "epoch_s"}
    nasa = {"format": "csv", "columns": {"host": "varchar", "time": "timestamp", "bytes": "bigint"}, "time": epoch}
    sources = {"web": {"format": "access_log"}, "nasa": nasa}
    for name, source in sources.items():
        source[way] = f"{site.name}-{name}" if way == "kafka" else list(map(str, files[name]))
    views = {
        "visits": "SELECT ts::date AS day, count(*) AS n, count(DISTINCT client) AS clients FROM web GROUP BY ALL",
        "hosts": "SELECT month(time) AS month, count(DISTINCT host) AS hosts FROM nasa GROUP BY ALL",
    }
    site.write(sources, views)
    for name in sources if way == "kafka" else ():
        site.run("send", name, *files[name])

    for job, settled in [(["stream", "--once"], False), (["batch"], True)]:
        site.run(*job)
        assert site.rows("SELECT n, clients FROM visits ORDER BY day") == [
            (1632, 341),
            (2893, 627),
            (2896, 561),
            (2579, 505),
        ]
        assert site.json("query", "visits", "--by", "")["rows"] == [{"n": 10_000, "clients": 1753}]
        assert site.rows("FROM hosts ORDER BY month") == [(7, 936), (8, 853)]
        assert site.answer("FROM visits, hosts").settled == settled
        assert site.json("status")["sources"]["nasa"]["accepted"] == 19_998
