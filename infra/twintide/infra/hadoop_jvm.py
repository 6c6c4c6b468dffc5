"""Hadoop's Java client, from the jars of the cluster's Spark. It knows the cluster's failover and its logins."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from py4j.java_gateway import GatewayParameters, JavaGateway
from py4j.protocol import Py4JJavaError

from twintide.core.errors import TwintideError
from twintide.core.project.folder import Project
from twintide.infra.hadoop_conf import way_to_reach


@contextmanager
def hadoop_jvm(variables: Mapping[str, str]) -> Iterator[Any]:
    """It listens on loopback, asks for a token, and ends when this process does."""
    program = Path(variables["SPARK_HOME"], "bin", "spark-class")
    options = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    with ExitStack() as stack:
        errors = stack.enter_context(TemporaryFile("w+"))
        jvm = subprocess.Popen(
            [program, *options, "py4j.GatewayServer", "--die-on-broken-pipe", "--enable-auth", "0"],
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,  # It must outlive Ctrl-C, to end an application.
        )
        stack.enter_context(jvm)
        stack.callback(jvm.terminate)
        assert jvm.stdout
        if not (port := next((line for line in jvm.stdout if line.strip().isdigit()), None)):
            errors.seek(0)
            raise TwintideError(f"{program} didn't start: {errors.read().strip()[-400:]}")
        token = jvm.stdout.readline().strip()
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=int(port), auth_token=token))
        stack.callback(gateway.close)
        yield gateway.jvm


def logged_in(jvm: Any, settings: Mapping[str, str]) -> Any:
    """The cluster's Hadoop configuration as Spark's `settings` amend it. Their Kerberos principal is logged in."""
    conf = jvm.org.apache.hadoop.yarn.conf.YarnConfiguration()
    for key, value in settings.items():
        if key.startswith("spark.hadoop."):
            conf.set(key.removeprefix("spark.hadoop."), value)
    if principal := settings.get("spark.kerberos.principal"):
        logins = jvm.org.apache.hadoop.security.UserGroupInformation
        logins.setConfiguration(conf)
        logins.loginUserFromKeytab(principal, settings.get("spark.kerberos.keytab"))
    return conf


def staging_folder(jvm: Any, conf: Any, settings: Mapping[str, str]) -> Any:
    """The user's own folder, where Spark puts what an application's nodes fetch."""
    path, chosen = jvm.org.apache.hadoop.fs.Path, settings.get("spark.yarn.stagingDir")
    files = path(chosen or "/").getFileSystem(conf)
    own = files.getHomeDirectory()
    return files.makeQualified(path(chosen, own.getName())) if chosen else own


def yarn_client(jvm: Any, conf: Any) -> Any:
    client = jvm.org.apache.hadoop.yarn.client.api.YarnClient.createYarnClient()
    client.init(conf)
    client.start()
    return client


def cause(error: Py4JJavaError) -> str:
    return re.split(r"\n|; For more details", str(error.java_exception.toString()))[0].rstrip(". ")


@contextmanager
def asking(project: Project, service: str) -> Iterator[None]:
    """Explain a failure of `hdfs` or `yarn`."""
    try:
        yield
    except Py4JJavaError as error:
        raise TwintideError(f"Can't use {service.upper()}: {cause(error)}. {way_to_reach(project, service)}") from None
