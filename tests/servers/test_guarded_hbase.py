"""`ddl`, the store and `doctor` on an HBase that enforces permissions, and on gateways of the wrong kind."""

import subprocess
from bisect import bisect
from collections import Counter
from contextlib import closing
from pathlib import Path

import happybase
import pytest

from tests.support.doctor import assert_found, findings, project_with
from tests.support.jobs import Site, eventually
from tests.support.private import Private, amended, free_port, running
from tests.support.world import events_source
from twintide.core.errors import TwintideError
from twintide.core.inputs.topics import listens
from twintide.core.state.objects import new_key, now
from twintide.core.store.ddl import statements
from twintide.core.store.hbase import HBaseStore
from twintide.infra import pin, process
from twintide.infra.doctor import hbase
from twintide.infra.jars import fetch
from twintide.infra.java import find_java
from twintide.infra.service import LOOPBACK, Daemon
from twintide.infra.services.hbase import HBASE, JVM

pytestmark = pytest.mark.servers

QUICK = (*JVM, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
THRIFT = "org.apache.hadoop.hbase.thrift.ThriftServer"
GATEWAYS = {
    "admin": (THRIFT,),
    "app": ("-DHADOOP_USER_NAME=app", THRIFT),
    "thrift2": ("org.apache.hadoop.hbase.thrift2.ThriftServer",),
    "framed": (THRIFT, "-nonblocking"),
    "compact": (THRIFT, "--compact"),
}
PORTS = {name: free_port() for name in (*GATEWAYS, "zookeeper", "master", "regions")}
AT = {name: f"{LOOPBACK}:{PORTS[name]}" for name in GATEWAYS}
GUARD = "org.apache.hadoop.hbase.security.access.AccessController"


def connection(gateway):
    return closing(happybase.Connection(LOOPBACK, PORTS[gateway], timeout=30_000))


def configuration(data):
    files = HBASE.configuration(data)
    settings = {
        "hbase.zookeeper.property.clientPort": PORTS["zookeeper"],
        "hbase.master.port": PORTS["master"],
        "hbase.regionserver.port": PORTS["regions"],
        "hbase.security.authorization": "true",
        **{f"hbase.coprocessor.{place}.classes": GUARD for place in ("master", "region", "regionserver")},
    }
    return {**files, "hbase-site.xml": amended(files["hbase-site.xml"], settings)}


def answers():
    assert all(map(listens, AT.values()))
    with connection("admin") as admin:
        list(admin.table("hbase:acl").scan(limit=1))


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    gateways = (Daemon(name, (), (*QUICK, *how, "-p", str(PORTS[name]), "start")) for name, how in GATEWAYS.items())
    daemons = (Daemon("master", (), (*QUICK, *HBASE.daemons[0].arguments)), *gateways)
    service = Private(
        "hbase", "hbase", AT["admin"], daemons, configuration, answers, place=tmp_path_factory.mktemp("g")
    )
    with running(service):
        yield service


@pytest.fixture(scope="module")
def shop(guarded, tmp_path_factory):
    """A project whose table, like some faulty ones, an administrator has made in HBase's shell."""
    site = Site(tmp_path_factory.mktemp("shop"), "prod")
    site.name = "web-shop"
    views = {"total": "SELECT sum(x) FROM events"}
    site.write({"events": events_source({"x": "integer"})}, views, profiles={"prod": {"hbase": {"thrift": AT["app"]}}})
    script = [
        site.run("ddl", "--regions", 8, "--user", "app")[0],
        *statements("single", 1),
        *statements("read-only", 1),
        "grant 'app', 'R', 'twintide_read-only'",
        *statements("expiring", 1),
        "alter 'twintide_expiring', {NAME => 'v', TTL => 3600}",
        "create 'twintide_partial', 'v', 'm'",
    ]
    shell(guarded, script)
    return site


def shell(guarded, script):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pin, "PINS", Path(__file__).with_name("pins"))
        own = fetch("hbase-shell")
    classpath = ":".join(map(str, [guarded.folder / "conf", *fetch("hbase"), *own]))
    command = [find_java(), *QUICK, "-cp", classpath, "org.jruby.JarBootstrapMain", "--noninteractive"]
    done = subprocess.run(command, input="\n".join(script) + "\n", text=True, capture_output=True, check=False)
    assert (done.returncode, "ERROR" in done.stdout) == (0, False), done.stdout + done.stderr


def examined(root, name, *gateways):
    return findings(hbase, project_with(root, {"hbase": {"thrift": [AT[each] for each in gateways]}}, name))


def test_the_shell_makes_the_families_that_the_store_would(shop):
    HBaseStore([AT["admin"]], "own").create()
    with connection("admin") as admin:
        own, split, single = (admin.table(f"twintide_{name}") for name in ("own", shop.name, "single"))
        assert split.families() == single.families() == own.families()
        assert (len(split.regions()), len(single.regions())) == (8, 1)


def test_a_user_who_may_only_read_and_write_fills_all_regions_alike(shop):
    shop.run("apply")
    assert shop.rows("FROM total") == [(None,)]
    store = HBaseStore([AT["app"]], shop.name)
    before = set(store.scan_keys())
    objects = {key: key.encode() for key in (new_key(now()) for _ in range(8000))}
    store.put(objects)
    assert store.get(objects) == objects
    assert set(store.scan_keys()) == before | objects.keys()
    with connection("admin") as admin:
        starts = [region["start_key"] for region in admin.table(store.table).regions()]
    counts = Counter(bisect(starts, key.encode()) for key in objects)
    assert len(counts) == 8
    assert 800 < min(counts.values()) <= max(counts.values()) < 1200
    store.delete(objects)
    assert set(store.scan_keys()) == before


def test_a_refused_create_points_to_ddl_without_waiting(guarded):
    started = now()
    with pytest.raises(TwintideError, match=r"Insufficient permissions.*`twintide ddl --user NAME`"):
        HBaseStore([AT["app"]], "refused", patience=120).create()
    assert now() - started < 60_000


def test_doctor_passes_the_table_and_leaves_its_manifest(shop, tmp_path):
    store = HBaseStore([AT["admin"]], shop.name)
    before = store.read_manifest()
    found = examined(tmp_path, shop.name, "admin", "app")
    assert [status for status, _ in found.values()] == ["ok"] * 4, found
    assert_found(found, f"hbase {AT['app']} table", "ok", "Only its administrator can see")
    assert store.read_manifest() == before


@pytest.mark.parametrize(
    ("name", "gateway", "part", "status", "words"),
    [
        ("absent", "app", " table", "warning", ["twintide_absent doesn't exist", "twintide ddl"]),
        ("single", "app", "", "failed", ["Insufficient permissions", "twintide ddl --user"]),
        ("read-only", "app", "", "failed", ["Insufficient permissions", "twintide ddl --user"]),
        ("partial", "admin", "", "failed", ["family k does not exist", "twintide ddl"]),
        ("expiring", "admin", " table", "failed", ["3,600 seconds", "TTL => 'FOREVER'"]),
        ("single", "thrift2", "", "failed", ["Thrift2", "hbase thrift start"]),
        ("single", "framed", "", "failed", ["with the framed transport."]),
        ("single", "compact", "", "failed", ["with the compact protocol."]),
    ],
)
def test_doctor_names_the_fault(shop, tmp_path, name, gateway, part, status, words):
    assert_found(examined(tmp_path, name, gateway), f"hbase {AT[gateway]}{part}", status, *words)


def test_doctor_tells_a_dead_hbase_from_a_dead_gateway(guarded, tmp_path):
    """This ends the module's HBase, so it comes last."""
    process.stop(guarded.pid_file(guarded.daemons[0]), grace_seconds=0.5)
    eventually(lambda: assert_found(examined(tmp_path, "any", "app"), f"hbase {AT['app']}", "failed", "behind it"), 30)
