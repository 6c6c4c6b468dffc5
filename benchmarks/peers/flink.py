"""The peer on Flink SQL: one statement set that reads Kafka, with a sink that discards and no checkpoints."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa
from py4j.java_gateway import JavaGateway
from sqlglot import exp

from benchmarks.workload import ZONE, Workload, oracle, parsed
from twintide.infra.download import download
from twintide.infra.home import home
from twintide.infra.java import find_java
from twintide.infra.pin import Pin
from twintide.infra.service import LOOPBACK
from twintide.infra.services.kafka import KAFKA

_RELEASE = "2.4.0"
_CONNECTOR = Pin(
    "org.apache.flink:flink-sql-connector-kafka:5.1.0-2.3",
    "08630bfc4bf1e82cf8d65fbdb04a97967216fc44acd4215708f9a5256fd2928a",
)
_TUNING = {
    "parallelism.default": "2",
    "pipeline.object-reuse": "true",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "5 s",
    "table.exec.mini-batch.size": "200000",
    "table.optimizer.agg-phase-strategy": "TWO_PHASE",
    "table.exec.rank.topn-cache-size": "1000000",
    "table.exec.sink.upsert-materialize": "NONE",
    "table.exec.sink.require-on-conflict": "false",
    "taskmanager.memory.network.min": "256m",
    "taskmanager.memory.network.max": "256m",
    **dict.fromkeys(["rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"], LOOPBACK),
}
_JVM = [
    "-Xms4g",
    "-Xmx4g",
    "-XX:+UseParallelGC",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "nio", "time", "util")),
]
_TYPES = {"varchar": "STRING", "timestamp": "STRING"}
_BUCKETS = {"CAST(`ts` AS DATE)": 10, "DATE_TRUNC('HOUR', `ts`)": 13, "DATE_TRUNC('MINUTE', `ts`)": 16}


@contextmanager
def flink() -> Iterator[Callable[[Workload, str], float]]:
    """A way to time a topic, from the job's start to its end.

    A sink that discards leaves nothing to check, so the first run on each topic prints its rows, and they are checked.
    """
    gateway = JavaGateway.launch_gateway(
        classpath=os.pathsep.join(map(str, _jars())),
        javaopts=_JVM,
        java_path=str(find_java()),
        die_on_exit=True,
        enable_auth=True,
        redirect_stderr=sys.stderr,
    )
    jvm, checked = gateway.jvm, set()

    def run(workload: Workload, topic: str) -> float:
        if topic in checked:
            return _seconds(jvm, workload, _tables(workload, topic, "blackhole"))
        with TemporaryDirectory() as folder:
            output = jvm.java.io.PrintStream(str(printed := Path(folder, "printed")))
            jvm.System.setOut(output)
            seconds = _seconds(jvm, workload, _tables(workload, topic, "print"))
            output.close()
            _check(workload, printed)
        checked.add(topic)
        return seconds

    with gateway.java_process:
        try:
            yield run
        finally:
            gateway.shutdown()
            gateway.java_process.kill()


def _jars() -> list[Path]:
    """PyFlink has no build for this Python, but its makers publish the jars apart."""
    folder = home() / "benchmarks" / f"flink-{_RELEASE}"
    if not (connector := folder / "kafka.jar").exists():
        options = ["--quiet", "--upgrade", "--no-deps", "--target", str(folder)]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, f"apache-flink-libraries=={_RELEASE}"], check=True
        )
        download({_CONNECTOR: connector}, "Downloading Flink's connector")
    return [*sorted(folder.glob("pyflink/lib/*.jar")), connector]


def _seconds(jvm: Any, workload: Workload, tables: list[str]) -> float:
    settings = jvm.org.apache.flink.configuration.Configuration()
    for key, value in _TUNING.items():
        settings.setString(key, value)
    engine = jvm.org.apache.flink.table.api.TableEnvironment.create(settings)
    for statement in tables:
        engine.executeSql(statement)
    inserts = engine.createStatementSet()
    for view, sql in workload.views.items():
        inserts.addInsertSql(f"INSERT INTO {view} {_query(sql)}")
    return float(inserts.execute().getJobClient().get().getJobExecutionResult().get().getNetRuntime() / 1000)


def _tables(workload: Workload, topic: str, sink: str) -> list[str]:
    """Times stay text, and a bucket is its first characters: parsing them would take nearly half of Flink's time."""
    columns = [f"`{name}` {_TYPES.get(kind, kind)}" for name, kind in workload.columns.items()]
    kafka = f"""'connector' = 'kafka', 'topic' = '{topic}', 'properties.bootstrap.servers' = '{KAFKA.url}',
        'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset', 'format' = '{workload.format}',
        'properties.max.poll.records' = '10000'"""
    tables = [f"CREATE TABLE {workload.source} ({', '.join(columns)}) WITH ({kafka})"]
    for view, right in oracle(workload).items():
        fields = ", ".join(f"`{field.name}` {_sink_type(field.type)}" for field in right.schema)
        keys = ", ".join(f"`{key}`" for key in workload.keys(view))
        options = f"'connector' = '{sink}'" + f", 'print-identifier' = '{view}'" * (sink == "print")
        tables.append(f"CREATE TABLE {view} ({fields}, PRIMARY KEY ({keys}) NOT ENFORCED) WITH ({options})")
    return tables


def _sink_type(kind: pa.DataType) -> str:
    return "STRING" if pa.types.is_temporal(kind) else {"string": "STRING", "double": "DOUBLE"}.get(str(kind), "BIGINT")


def _query(sql: str) -> str:
    query = parsed(sql)
    columns = [each.unalias() for each in query.selects]
    keys = _spelt(each for each in columns if not each.find(exp.AggFunc))
    origin = " ".join(_spelt([clause]) for clause in (query.find(exp.From), query.find(exp.Where)) if clause)
    if not query.find(exp.ArgMax):
        return f"SELECT {_spelt(columns)} {origin} GROUP BY {keys}"
    # Flink has no arg_max, and its users keep each key's latest row.
    ranked = f"SELECT *, ROW_NUMBER() OVER (PARTITION BY {keys} ORDER BY ts DESC) AS place {origin}"
    return f"SELECT {_spelt(each.find(exp.Column) for each in columns)} FROM ({ranked}) WHERE place = 1"


def _spelt(nodes: Iterable[exp.Expression]) -> str:
    text = ", ".join(node.sql("duckdb", identify=True) for node in nodes).replace('"', "`")
    for bucket, characters in _BUCKETS.items():
        text = text.replace(bucket, f"SUBSTR(ts, 1, {characters})")
    return re.sub(r"AVG\((\S+)\)", r"AVG(CAST(\1 AS DOUBLE))", text)


def _check(workload: Workload, printed: Path) -> None:
    """Each line is a change, such as `by_cell:1> +U[2026-03-01T22, 7, 3, 900]`, and a key's last one stands."""
    with duckdb.connect() as db:
        db.execute("SET timezone = ?", [ZONE])
        db.execute(
            r"""CREATE TABLE changes AS
            SELECT unnest(regexp_extract(line, '^(\w+):\d> \+.\[(.*)]$', ['view', 'fields']))
            FROM read_csv(?, columns = {'line': 'varchar'}, header = false, delim = '\t', quote = '')""",
            [str(printed)],
        )
        for view, right in oracle(workload).items():
            relation = db.from_arrow(right)
            fields = r"string_split(regexp_replace(fields, '(-\d\d[T ]\d\d(:\d\d)?),', '\1:00,'), ', ')"
            typed = (f'{fields}[{n + 1}]::{relation.types[n]} AS "{name}"' for n, name in enumerate(relation.columns))
            keys = ", ".join(f'"{key}"' for key in workload.keys(view))
            rows = f"SELECT rowid AS n, {', '.join(typed)} FROM changes WHERE view = '{view}'"
            workload.check(
                view, db.sql(f"SELECT DISTINCT ON ({keys}) * FROM ({rows}) ORDER BY n DESC").to_arrow_table()
            )
