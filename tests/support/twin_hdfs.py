"""A highly available HDFS for one test: two NameNodes that share their edits, and a DataNode."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

from tests.support.jobs import eventually
from tests.support.private import Private, amended, free_port, running
from twintide.infra import process
from twintide.infra.launch import java_command
from twintide.infra.service import LOOPBACK, Daemon
from twintide.infra.services import hdfs
from twintide.infra.services.formats import site_xml
from twintide.infra.services.yarn import YARN

NAMESERVICE = "twins"
NAMES = ("first", "second")
_QUICK = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
_PROXY = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"


def _address():
    return f"{LOOPBACK}:{free_port()}"


class TwinHDFS:
    url = f"hdfs://{NAMESERVICE}"

    def __init__(self, place):
        self._place = place
        self._web = {name: _address() for name in NAMES}
        self._for_clients = {
            "dfs.nameservices": NAMESERVICE,
            f"dfs.ha.namenodes.{NAMESERVICE}": ",".join(NAMES),
            **{f"dfs.namenode.rpc-address.{NAMESERVICE}.{name}": _address() for name in NAMES},
            f"dfs.client.failover.proxy.provider.{NAMESERVICE}": _PROXY,
        }
        self._for_servers = {
            **self._for_clients,
            **{f"dfs.namenode.http-address.{NAMESERVICE}.{name}": self._web[name] for name in NAMES},
            **{f"dfs.datanode.{key}": _address() for key in ("address", "ipc.address", "http.address")},
            "dfs.namenode.shared.edits.dir": (place / "edits").as_uri(),
        }
        namenode, datanode = (Daemon(each.name, (), (*_QUICK, *each.arguments)) for each in hdfs.HDFS.daemons)
        self._services = {
            "first": self._service("first", (namenode, datanode), hdfs.HDFS.setup),
            "second": self._service("second", (namenode,), (hdfs.NAMENODE, "-bootstrapStandby", "-nonInteractive")),
        }

    @contextmanager
    def running(self):
        """The first NameNode is active."""
        with running(self._services["first"]), running(self._services["second"]):
            self.activate("first")
            yield self

    def client_folder(self, folder):
        """What an administrator hands out: the stack's YARN, and the only place that says where the NameNodes are."""
        shutil.copytree(YARN.folder / "conf", folder)
        (folder / "hdfs-site.xml").write_text(site_xml({**hdfs.HDFS_SITE, **self._for_clients}))
        return folder

    def activate(self, name):
        self._tool("org.apache.hadoop.hdfs.tools.DFSHAAdmin", "-transitionToActive", "--forceactive", name)

        def takes_writes():
            state = self._state(name)
            assert (state["FSState"], state["NumLiveDataNodes"]) == ("Operational", 1)

        eventually(takes_writes)

    def kill(self, name, daemon="namenode"):
        pid_file = self._services[name].folder / f"{daemon}.pid"
        os.kill(process.live_pid(pid_file), signal.SIGKILL)
        process.stop(pid_file)

    def administer(self, *arguments):
        self._tool("org.apache.hadoop.hdfs.tools.DFSAdmin", *arguments)

    def files(self, name, path):
        """The names in a folder, according to one NameNode."""
        listing = hdfs.web_json(f"http://{self._web[name]}/webhdfs/v1{path}?op=LISTSTATUS")
        return [entry["pathSuffix"] for entry in listing["FileStatuses"]["FileStatus"]]

    def _tool(self, *arguments):
        command = [*java_command(self._services["first"]), *_QUICK, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    def _state(self, name):
        return hdfs.web_json(f"http://{self._web[name]}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState")[
            "beans"
        ][0]

    def _service(self, name, daemons, setup):
        configuration, probe = partial(self._configuration, name), partial(self._state, name)
        return Private(name, "hadoop", self.url, daemons, configuration, probe, setup, place=self._place)

    def _configuration(self, name, data):
        files = hdfs.HDFS.configuration(data)
        return {
            **files,
            "core-site.xml": amended(files["core-site.xml"], {"fs.defaultFS": self.url}),
            "hdfs-site.xml": amended(files["hdfs-site.xml"], {**self._for_servers, "dfs.ha.namenode.id": name}),
        }
