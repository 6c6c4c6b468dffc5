"""Runs in Flink's own environment: for each line of JSON with statements, one job, and a line with its seconds."""

import json
import os
import sys

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableEnvironment

with os.fdopen(int(sys.argv[1]), "w", buffering=1) as replies:
    for line in sys.stdin:
        job, settings = json.loads(line), Configuration()
        for key, value in job["settings"].items():
            settings.set_string(key, value)
        flink = TableEnvironment.create(EnvironmentSettings.new_instance().with_configuration(settings).build())
        for statement in job["tables"]:
            flink.execute_sql(statement)
        inserts = flink.create_statement_set()
        for statement in job["inserts"]:
            inserts.add_insert_sql(statement)
        result = inserts.execute().get_job_client().get_job_execution_result().result()
        print(result.get_net_runtime() / 1000, file=replies)
