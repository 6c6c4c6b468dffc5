"""The DAGs of the project in the folder TWINTIDE_PROJECT, on the profile TWINTIDE_PROFILE."""

import os

from twintide.batch.airflow.dags import project_dags

batch, backfill, upkeep = project_dags(os.environ["TWINTIDE_PROJECT"], os.environ["TWINTIDE_PROFILE"])
