# Every target installs what it needs into .venv, given Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick test-upgrade lint kafka benchmark

demo: .venv/has-core
	$(BIN)/streamacc demo $(ARGS)

# Tests of one file share a worker, and so its broker and its other servers.
test: .venv/has-test
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

test-quick: .venv/has-test
	$(BIN)/pytest --numprocesses auto -m 'not servers' $(ARGS)

# Installs release 1.0.0 from git, and takes over from it on a real broker.
test-upgrade: .venv/has-test
	$(BIN)/pytest tests/upgrade $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A real Apache Kafka on 127.0.0.1:9092, which needs Java 17 and Maven.
kafka: .venv/has-test
	$(BIN)/python -m tests.support.broker

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
