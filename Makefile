# Every target installs what it needs into .venv, given Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# Tests of one file share a worker, and so its broker and its other servers. They keep their order.
BY_FILE := --numprocesses 3 --dist loadfile --no-loadscope-reorder
# What never waits gives way to the tests with servers, beside which CI runs it.
NICE := nice -n 5
unexport MAKEFLAGS # a test runs make itself

.PHONY: demo test test-servers test-quick test-upgrade test-floors lint kafka benchmark

demo: .venv/has-core
	$(BIN)/streamacc demo $(ARGS)

test: test-servers test-quick

test-servers: .venv/has-test
	$(BIN)/pytest $(BY_FILE) -m servers $(ARGS)

test-quick: .venv/has-test
	$(NICE) $(BIN)/pytest --numprocesses auto -m 'not servers' $(ARGS)

# Installs each release from git, and takes over from it on a real broker.
test-upgrade: .venv/has-test
	$(BIN)/pytest tests/upgrade $(ARGS)

# A few tests of each dependency, on the oldest release of it that pyproject.toml allows.
test-floors: .venv/has-test .venv/floors
	PYTHONPATH=$(CURDIR)/.venv/floors $(NICE) $(BIN)/pytest --numprocesses auto -m 'not servers' \
		tests/reading/test_record.py tests/files/test_formats.py tests/formats/test_values.py \
		tests/kafka/test_workarounds.py tests/estimators/test_paper.py tests/cli/test_tables.py \
		tests/web/test_metrics.py tests/web/test_report.py $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(NICE) $(BIN)/mypy

# A real Apache Kafka on 127.0.0.1:9092, which needs Java 17 and Maven.
kafka: .venv/has-test
	$(BIN)/python -m tests.support.broker

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

FLOORS := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*(needed.replace(">=", "==") for needed in project["dependencies"]))

.venv/floors: pyproject.toml | $(BIN)/pip
	rm -rf $@
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --target $@ \
		$$($(BIN)/python -c '$(FLOORS)')

# The tests and Quix Streams need different releases of confluent-kafka, so each displaces the other.
.venv/has-%: pyproject.toml | $(BIN)/pip
	$(if $(filter test benchmark,$*),rm -f .venv/has-test .venv/has-benchmark)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(if $(filter core,$*),,[$*])'
	touch $@
