"""Checking the archive's file system: HDFS, another that Hadoop knows, or a local folder."""

import os
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from py4j.protocol import Py4JJavaError

from twintide.core.errors import counted
from twintide.core.project.folder import Project
from twintide.infra.doctor.finding import Checks, Finding, Findings, failed, ok, unused, warning
from twintide.infra.doctor.hadoop import client_version, hasty_client, nearest_folder
from twintide.infra.hadoop_conf import on_stack
from twintide.infra.hadoop_jvm import cause


def checks(project: Project) -> Checks:
    if project.archive.startswith("hdfs:"):
        return {"hdfs": partial(_hdfs, project)}
    archive = partial(_other if "://" in project.archive else _local, project)
    return {**unused("hdfs", "The archive isn't on HDFS."), "archive": archive}


def _local(project: Project) -> Findings:
    archive = Path(project.archive)
    folder = next(path for path in (archive, *archive.parents) if path.exists())
    if folder.is_dir() and os.access(folder, os.W_OK | os.X_OK):
        yield ok("archive", f"{archive} can be written.")
    else:
        yield failed(
            "archive", f"{folder} isn't a folder that this user may write. Change it, or the profile's archive."
        )


def _other(project: Project) -> Findings:
    with hasty_client(project, "hdfs") as (jvm, conf):
        try:
            root = jvm.org.apache.hadoop.fs.Path(project.archive)
            yield _try_writing(jvm, root.getFileSystem(conf), root, 1)[0]
        except Py4JJavaError as error:
            way_out = "Correct the profile's archive, or give Spark the jars and settings of that file system."
            yield failed("archive", f"Can't use {project.archive}: {cause(error)}. {way_out}")


def _hdfs(project: Project) -> Findings:
    with hasty_client(project, "hdfs") as (jvm, conf):
        root = jvm.org.apache.hadoop.fs.Path(project.archive)
        files = root.getFileSystem(conf)
        safe = files.isInSafeMode()
        namenodes = conf.getTrimmedStrings(f"dfs.ha.namenodes.{files.getUri().getHost()}")
        which = f"The active one of {counted(len(namenodes), 'NameNode')}" if namenodes else "The NameNode"
        yield ok("hdfs", f"{which} answers for {files.getUri().toString()}.", client_version(jvm))
        if safe:
            yield failed(
                "hdfs safe mode",
                "HDFS is in safe mode, and takes no writes. Start its DataNodes and wait; "
                "if an administrator turned it on, `hdfs dfsadmin -safemode leave` ends it.",
            )
            return
        yield ok("hdfs safe mode", "Off.")
        usual = files.getDefaultReplication()
        wanted = {name: source.replication or usual for name, source in project.spec.sources.items()}
        writing, copies = _try_writing(jvm, files, root, max(wanted.values()))
        yield writing
        if copies:
            yield from (_replication(project, source, wanted[source], copies) for source in wanted)


def _try_writing(jvm: Any, files: Any, root: Any, copies: int) -> tuple[Finding, int]:
    """Write a byte and delete it. The number is how many nodes took a copy.

    Only HDFS's superuser may list the DataNodes, and a list wouldn't show that this machine can reach them.
    """
    archive, folder = files.makeQualified(root).toString(), nearest_folder(files, root)
    trial = jvm.org.apache.hadoop.fs.Path(folder, f".twintide-doctor-{uuid4().hex}")
    try:
        output = files.create(trial, False, 4096, copies, files.getDefaultBlockSize(trial))
    except Py4JJavaError as error:
        way_out = "Have an administrator make the folder and give it to this user, or change the profile's archive."
        return failed("archive", f"{archive} can't be written: {cause(error)}. {way_out}"), 0
    try:
        output.write(0)
        # Until the file is closed, its block's locations are all the nodes that took it, reported or not.
        output.hflush()
        nodes = max((len(block.getHosts()) for block in files.getFileBlockLocations(trial, 0, 1)), default=0)
        output.close()
    except Py4JJavaError as error:
        way_out = "Check the folder's quota, and that DataNodes run, have room and can be reached from here."
        return failed("archive", f"{archive} takes no data: {cause(error)}. {way_out}"), 0
    finally:
        files.delete(trial, False)
    return ok("archive", f"{archive} can be written."), nodes


def _replication(project: Project, source: str, wanted: int, possible: int) -> Finding:
    check = f"replication {source}"
    if wanted <= possible:
        return ok(check, f"There are DataNodes enough for a replication of {wanted}.")
    own = project.spec.sources[source].replication
    detail = (
        f"{f'sources.{source}.replication' if own else 'dfs.replication'} is {wanted}, "
        f"but only {counted(possible, 'DataNode')} can take a copy. "
    )
    if on_stack(project):
        return warning(check, f"{detail}The stack has no more, so each file is kept once.")
    return (failed if own else warning)(check, f"{detail}Start more, or set a lower replication for the source.")
