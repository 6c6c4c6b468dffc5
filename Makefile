# Great Expectations and Airflow have no release for Python 3.15 yet.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
UV ?= uv
BIN := .venv/bin
# Airflow is large, and its pyspark-client shares files with pyspark, so it has an environment and a lock of its own.
AIRFLOW_BIN := .venv-airflow/bin
LOCK := $(UV) pip compile pyproject.toml --quiet --universal --python-version $(PYTHON_VERSION) --upgrade --no-header --no-annotate --group dev --extra checks \
	--extra collect-amqp --extra collect-database --extra collect-kafka --extra collect-sftp

.PHONY: help install demo demo-stack airflow test test-servers test-airflow test-install lint soak chaos bench stack-up lock
.NOTPARALLEL:

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: .venv/.installed ## Install Twintide and its pinned dependencies into .venv

demo: install ## Show a fresh answer, a late event, a resent event and its correction
	$(BIN)/python examples/demo.py .demo

demo-stack: install ## The same demo, on Kafka, HBase and HDFS
	$(BIN)/twintide stack up kafka hbase hdfs
	$(BIN)/python examples/demo.py .demo --profile stack

airflow: .venv-airflow/.installed ## Start Airflow with the example project, whose jobs run on YARN
	$(AIRFLOW_BIN)/twintide stack up
	$(AIRFLOW_BIN)/python -m examples.airflow_demo .demo

test: install ## Run the tests that need no servers
	$(BIN)/pytest

test-servers: stack-up ## Run the tests on real servers; some kill and restart them
	$(BIN)/pytest -m servers --durations=15

test-airflow: .venv-airflow/.installed ## Check the DAGs' types, and run them in a real Airflow on YARN
	$(AIRFLOW_BIN)/mypy --cache-dir .mypy_cache/airflow batch/twintide/batch/airflow/*.py dags/*.py
	$(AIRFLOW_BIN)/twintide stack up
	$(AIRFLOW_BIN)/pytest -m '' tests/airflow_dags

test-install: install ## Install a wheel and a git URL outside the checkout, and run them
	$(BIN)/pytest -m install

lint: install ## Check the format, lint rules, types and layers
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: install ## Simulate a year, and run the seeded tests at 20 times their size
	TWINTIDE_SOAK=20 $(BIN)/pytest --timeout=3000 tests/protocol tests/test_properties.py

chaos: install ## Check every answer through 200 faults, on servers of its own
	$(BIN)/python -m tests.chaos $(ARGS)

bench: install ## Measure everything beside the peers; ARGS=--quick is a small trial
	$(BIN)/twintide stack up kafka hbase
	$(BIN)/python -m benchmarks.run $(ARGS)

stack-up: install ## Start Kafka, HBase, HDFS and YARN; `.venv/bin/twintide stack down` stops them
	$(BIN)/twintide stack up

lock: ## Write both lock files from pyproject.toml; needs uv
	$(LOCK) --output-file requirements.lock
	$(LOCK) --output-file requirements-airflow.lock --extra airflow

.venv/.installed: requirements.lock
.venv-airflow/.installed: requirements-airflow.lock
.venv/.installed .venv-airflow/.installed: pyproject.toml .python-version
	@$(PYTHON) -V | grep -qF 'Python $(PYTHON_VERSION).' || { echo "Twintide needs Python $(PYTHON_VERSION). Install it, or name it: make PYTHON=PATH" >&2; exit 1; }
	$(PYTHON) -m venv --clear $(@D)
	@echo "Installing into $(@D). PySpark is large, so the first time takes a few minutes."
	$(@D)/bin/python -m pip install --quiet --requirement $(filter %.lock,$^) --editable .
	@touch $@
