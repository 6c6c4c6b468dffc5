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
