PYTHON ?= python3
UV ?= uv
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: help install demo demo-stack test test-servers test-install lint soak bench stack-up lock
.NOTPARALLEL:

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Install Twintide and its pinned dependencies into .venv

demo: install ## Show a fresh answer, a late event, a resent event and its correction
	$(BIN)/python examples/demo.py .demo

demo-stack: install ## The same demo, on Kafka and HBase
	$(BIN)/twintide stack up kafka hbase
	$(BIN)/python examples/demo.py .demo --profile stack

test: install ## Run the tests that need no servers
	$(BIN)/pytest

test-servers: stack-up ## Run the tests on real servers; some kill and restart them
	$(BIN)/pytest -m servers

test-install: install ## Install a wheel and a git URL outside the checkout, and run them
	$(BIN)/pytest -m install

lint: install ## Check the format, lint rules, types and layers
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: install ## Run the simulation and the property tests at 20 times their size
	TWINTIDE_SOAK=20 $(BIN)/pytest --timeout=3000 tests/protocol tests/test_properties.py

bench: install ## Measure Twintide beside a hand-written Spark job, on Kafka and HBase
	$(BIN)/twintide stack up kafka hbase
	$(BIN)/python -m benchmarks.run

stack-up: install ## Start Kafka, HBase, HDFS and YARN; `.venv/bin/twintide stack down` stops them
	$(BIN)/twintide stack up

lock: ## Write requirements.lock from pyproject.toml; needs uv
	$(UV) export --quiet --group dev --no-hashes --no-header --no-annotate --no-emit-project -o requirements.lock

$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Twintide needs Python 3.11 or newer. Try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv. PySpark is large, so the first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --requirement requirements.lock --editable .
	@touch $@
