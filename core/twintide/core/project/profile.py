"""What a profile in `twintide.yaml` can say: where a project runs."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from twintide.core.model import Model
from twintide.core.project.fields import ONE_OR_MANY, checked

Address = Annotated[str, checked(re.compile(r"[^\s:]+:\d{1,5}"), "Write host:port.")]


class Kafka(Model):
    bootstrap: Annotated[
        tuple[Address, ...], BeforeValidator(lambda v: re.split(" *, *", v) if isinstance(v, str) else v)
    ]


class HBase(Model):
    thrift: Annotated[tuple[Address, ...], ONE_OR_MANY, Field(min_length=1)]


class Spark(Model):
    master: str = "local[*]"
    deploy_mode: Literal["cluster", "client"] = "cluster"
    """Where the driver of a job on YARN runs."""
    queue: str | None = None
    home: str | None = None
    """The Spark that `submit` uses, in place of SPARK_HOME."""
    hadoop_conf: str | None = None
    """The folder of the cluster's Hadoop configuration, in place of HADOOP_CONF_DIR and YARN_CONF_DIR."""
    conf: dict[str, str] = {}


class Profile(Model):
    kafka: Kafka | None = None
    hbase: HBase | None = None
    archive: str | None = None
    spark: Spark = Spark()
