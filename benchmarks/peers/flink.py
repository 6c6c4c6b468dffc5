"""The peer on Flink SQL: one statement set that reads Kafka, with a sink that discards and no checkpoints."""

import json
import os
import re
import subprocess
import venv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
from sqlglot import exp

from benchmarks.workload import ZONE, Workload, oracle, parsed
from twintide.core.errors import TwintideError
from twintide.infra.download import download
from twintide.infra.home import home
from twintide.infra.pin import Pin
from twintide.infra.service import LOOPBACK
from twintide.infra.services.kafka import KAFKA

_RELEASE = "2.3.0"
_CONNECTOR = Pin(
    "org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2",
    "5605c691d11a501382c383fecba37a7a552467da5ab7ba904ef5d6f3d62c5616",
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
_TYPES = {"varchar": "STRING", "timestamp": "STRING"}
_BUCKETS = {"CAST(`ts` AS DATE)": 10, "DATE_TRUNC('HOUR', `ts`)": 13, "DATE_TRUNC('MINUTE', `ts`)": 16}


@contextmanager
def flink() -> Iterator[Callable[[Workload, str], float]]:
    """A way to time a topic, from the job's start to its end.

    A sink that discards leaves nothing to check, so the first run on each topic prints its rows, and they are checked.
    """
    python, jar = _installed()
    replies, theirs = os.pipe()
    checked = set()

    def run(workload: Workload, topic: str) -> float:
        sink = "blackhole" if topic in checked else "print"
        settings = _TUNING | {"pipeline.jars": jar.as_uri()}
        assert process.stdin
        print(json.dumps({"settings": settings, **_job(workload, topic, sink)}), file=process.stdin, flush=True)
        if not (seconds := answers.readline()):
            raise TwintideError("Flink failed; its message is above.")
        if topic not in checked:
            _check(workload, printed)
            checked.add(topic)
            os.truncate(printed, 0)
        return float(seconds)

    with (
        TemporaryDirectory() as folder,
        (printed := Path(folder, "printed")).open("a") as output,
        subprocess.Popen(
            [python, "-P", Path(__file__).with_name("flink_job.py"), str(theirs)],
            stdin=subprocess.PIPE,
            stdout=output,
            text=True,
            pass_fds=[theirs],
            env=os.environ | {"JVM_ARGS": "-Xms4g -Xmx4g -XX:+UseParallelGC", "FLINK_LOG_DIR": folder},
        ) as process,
        os.fdopen(replies) as answers,
    ):
        os.close(theirs)
        yield run


def _installed() -> tuple[Path, Path]:
    folder = home() / "benchmarks" / f"flink-{_RELEASE}"
    python, jar = folder / "bin" / "python", folder / "kafka.jar"
    if not jar.exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", f"apache-flink=={_RELEASE}"], check=True)
        download({_CONNECTOR: jar}, "Downloading Flink's connector")
    return python, jar


def _job(workload: Workload, topic: str, sink: str) -> dict[str, list[str]]:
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
    return {"tables": tables, "inserts": [f"INSERT INTO {view} {_query(sql)}" for view, sql in workload.views.items()]}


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
