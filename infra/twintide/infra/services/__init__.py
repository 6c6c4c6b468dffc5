"""The stack's services. To add one, define it in a module here, pin its jars, and list it below."""

from twintide.infra.services.hbase import HBASE
from twintide.infra.services.hdfs import HDFS
from twintide.infra.services.kafka import KAFKA
from twintide.infra.services.yarn import YARN

SERVICES = (KAFKA, HBASE, HDFS, YARN)
