"""The `signal` workload: a mobile network's signalling events as files and as a topic, and their right answers."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from tempfile import mkdtemp

import duckdb
import numpy as np
import pyarrow as pa
from kafka import KafkaAdminClient
from numpy.typing import NDArray
from pyspark.sql import SparkSession

from twintide.core.errors import TwintideError
from twintide.infra.jars import fetch
from twintide.infra.service import LOOPBACK
from twintide.infra.services.kafka import KAFKA

PROJECT = Path(__file__).with_name("signal")
ZONE = "Asia/Shanghai"
PARTITIONS = 4
KEYS = {
    "by_minute": ("minute", "province", "kind"),
    "by_cell": ("hour", "cell_id"),
    "subscribers": ("msisdn",),
    "by_day": ("day", "province"),
}

Consume = Callable[[str, Mapping[str, pa.Table]], float]
"""Reads a whole topic into HBase, checks the views against the oracle's, and returns the seconds that reading took."""

_HOUR_MS = 3_600_000
_EVENTS_A_FILE = 250_000
_CELLS = 2000
_KINDS = {"data": 0.5, "paging": 0.2, "handover": 0.12, "attach": 0.07, "detach": 0.06, "sms": 0.05}
_PROVINCES = """
    Anhui Beijing Chongqing Fujian Gansu Guangdong Guangxi Guizhou Hainan Hebei Heilongjiang Henan Hubei Hunan Jiangsu
    Jiangxi Jilin Liaoning Neimenggu Ningxia Qinghai Shaanxi Shandong Shanghai Shanxi Sichuan Tianjin Xinjiang Xizang
    Yunnan Zhejiang
"""
_COLUMNS = {
    "event_id": "bigint",
    "ts": "timestamptz",
    "msisdn": "varchar",
    "kind": "varchar",
    "province": "varchar",
    "cell_id": "integer",
    "bytes": "bigint",
    "latency_ms": "integer",
    "ip": "varchar",
}
_EVENTS_FROM_DRAWS = """
    SELECT
        event_id,
        strftime(TIMESTAMP '2026-03-01 20:00:00' + to_milliseconds(ms), '%Y-%m-%dT%H:%M:%S.%g+08:00') AS ts,
        (13800000000 + subscriber)::varchar AS msisdn,
        $kinds[kind + 1] AS kind,
        $provinces[cell_id % len($provinces) + 1] AS province,
        cell_id,
        bytes,
        latency_ms,
        concat_ws('.', 10, address >> 16, (address >> 8) & 255, address & 255) AS ip
    FROM draws
"""


def generate(cache: Path, events: int, subscribers: int = 200_000, seed: int = 0) -> list[Path]:
    """JSON-lines files in order of arrival, made under `cache` unless they are there already."""
    folder = cache / f"signal-{events}-{subscribers}-{seed}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = Path(mkdtemp(dir=cache))
        draws = _draw(np.random.default_rng(seed), events, subscribers)
        names = {"kinds": list(_KINDS), "provinces": _PROVINCES.split()}
        with duckdb.connect() as db:
            for first in range(0, events, _EVENTS_A_FILE):
                db.register("draws", draws.slice(first, _EVENTS_A_FILE))
                file = str(partial / f"{first:010}.jsonl")
                db.execute(f"COPY ({_EVENTS_FROM_DRAWS}) TO $file (FORMAT json)", {**names, "file": file})
        partial.rename(folder)
    return sorted(folder.glob("*.jsonl"))


def _draw(random: np.random.Generator, events: int, subscribers: int) -> pa.Table:
    """Events arrive evenly from 22:00 to 02:00, and 2% are up to two hours late. `ms` counts from 20:00."""
    arrival = np.linspace(2 * _HOUR_MS, 6 * _HOUR_MS, events, endpoint=False, dtype=np.int64)
    delay = np.where(random.random(events) < 0.02, random.integers(2 * _HOUR_MS, size=events), 0)
    subscriber = _skewed(random, subscribers, events)
    return pa.table(
        {
            "event_id": np.arange(events),
            "ms": _untied(arrival - delay, subscriber),
            "subscriber": subscriber,
            "kind": random.choice(len(_KINDS), events, p=list(_KINDS.values())),
            "cell_id": _skewed(random, _CELLS, events),
            "bytes": random.lognormal(7, 1.5, events).astype(np.int64),
            "latency_ms": random.lognormal(3.5, 0.6, events).astype(np.int32),
            "address": random.integers(1 << 24, size=events, dtype=np.int32),
        }
    )


def _skewed(random: np.random.Generator, choices: int, size: int) -> NDArray[np.int64]:
    """Numbers below `choices`, of which the lowest 1% get a tenth of the draws."""
    return (random.random(size) ** 2 * choices).astype(np.int64)


def _untied(ms: NDArray[np.int64], subscriber: NDArray[np.int64]) -> NDArray[np.int64]:
    """Push a subscriber's simultaneous events a millisecond apart, so that "the latest" has one right answer."""
    keys = subscriber << 32 | ms
    order = np.argsort(keys, kind="stable")
    rank = np.arange(len(keys))
    # A sequence rises strictly exactly when it never falls after each item's rank is taken off.
    keys[order] = np.maximum.accumulate(keys[order] - rank) + rank
    return keys & 0xFFFFFFFF


def kafka_session(name: str, settings: Mapping[str, str]) -> SparkSession:
    """Plain Spark on two cores, with the Kafka connector and none of Twintide's tuning."""
    os.environ["SPARK_LOCAL_IP"] = LOOPBACK
    basics = {
        "spark.driver.extraClassPath": os.pathsep.join(map(str, fetch("spark-kafka-4.3_2.13"))),
        "spark.sql.session.timeZone": ZONE,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.master("local[2]").appName(name).config(map={**basics, **settings}).getOrCreate()


def load_topic(files: Sequence[Path], topic: str, bootstrap: str = KAFKA.url) -> None:
    """Create the topic and deal the files' lines out to its partitions, in order of arrival."""
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.create_topics({topic: {"num_partitions": PARTITIONS, "replication_factor": 1}}, wait_for_metadata=True)
    # Spark's JVM lives as long as its Python process, and must be gone before anything is timed.
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        child.submit(_produce, files, topic, bootstrap).result()


def _produce(files: Sequence[Path], topic: str, bootstrap: str) -> None:
    producer = {
        "kafka.bootstrap.servers": bootstrap,
        "kafka.compression.type": "lz4",
        "kafka.batch.size": str(256 << 10),
        "kafka.linger.ms": "50",
    }
    with kafka_session("load", {}) as spark:
        # One task at a time: given all the files, Spark would take them by size and shuffle the hours.
        for file in files:
            lines = spark.read.text(str(file)).coalesce(1)
            records = lines.selectExpr("value", f"int(monotonically_increasing_id() % {PARTITIONS}) AS partition")
            records.write.format("kafka").options(topic=topic, **producer).save()


def drop_topic(topic: str, bootstrap: str = KAFKA.url) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=bootstrap)) as admin:
        admin.delete_topics([topic])


def oracle(files: Sequence[Path]) -> dict[str, pa.Table]:
    """Each view's right rows: the project's SQL, run by plain DuckDB over all the events at once."""
    with duckdb.connect() as db:
        db.execute("SET timezone = ?", [ZONE])
        db.execute("CREATE TABLE signals AS FROM read_json(?, columns = ?)", [list(map(str, files)), _COLUMNS])
        return {view: db.sql((PROJECT / "views" / f"{view}.sql").read_text()).to_arrow_table() for view in KEYS}


def check_rows(view: str, actual: pa.Table, expected: pa.Table, tolerances: Mapping[str, float] | None = None) -> None:
    """Raise unless the rows are the oracle's, in any order. `tolerances` gives columns a relative error."""
    if actual.num_rows != expected.num_rows:
        raise TwintideError(f"{view} has {actual.num_rows} rows, and should have {expected.num_rows}.")
    order = [(key, "ascending") for key in KEYS[view]]
    actual = actual.select(expected.column_names).cast(expected.schema).sort_by(order)
    expected = expected.sort_by(order)
    for field in expected.schema:
        found, right = actual[field.name].to_numpy(), expected[field.name].to_numpy()
        # Engines round an average's last digit differently.
        tolerance = (tolerances or {}).get(field.name, 1e-12 if pa.types.is_floating(field.type) else 0)
        agrees = np.isclose(found, right, rtol=tolerance, atol=0) if tolerance else found == right
        if not agrees.all():
            row = int(agrees.argmin())
            raise TwintideError(f"{view} has {field.name} = {found[row]} for {expected.slice(row, 1).to_pylist()[0]}.")
