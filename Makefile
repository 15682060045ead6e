# Each target sets up what it needs in .venv. To test every source and engine: make test EXTRAS=ci
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test
TRINO ?= $(VENV)/trino

BIN := $(VENV)/bin

.PHONY: demo test test-long test-trino lint linters examples

demo: $(VENV)/.installed
	$(BIN)/sqlfe demo

# tests/pace.py groups and orders the tests.
test: $(VENV)/.with-$(EXTRAS)
	$(BIN)/python -m pytest -q -rsfE --numprocesses=2 --dist=loadgroup --no-loadscope-reorder -m 'not long'
	$(BIN)/python -m pytest -q -rsfE --numprocesses=2 --switch-off

# A Spark cluster and more random exports, for which a slow machine has no time in CI's 15 minutes.
test-long: $(VENV)/.with-ci
	$(BIN)/python -m pytest -q -rsfE -m long

# Trino takes 830 MB, Java 17, micromamba and some minutes, so its tests run apart.
test-trino: $(VENV)/.with-test,trino $(TRINO)/opt/trino-server
	SQLFE_TRINO=$(TRINO)/opt/trino-server $(BIN)/python -m pytest -q tests/exports -k trino

$(TRINO)/opt/trino-server:
	micromamba create -y -p $(abspath $(TRINO)) -c conda-forge --no-deps trino-server=434

# The linters have an environment of their own, because mypy and dbt need different versions of pathspec.
lint:
	@$(MAKE) --no-print-directory linters VENV=$(VENV)/lint

linters: $(VENV)/.with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the example exports in sql/, and the snapshots in fixtures/dialects/.
examples: $(VENV)/.with-test
	$(BIN)/python -m tests.cli.examples
	$(BIN)/python -m tests.exports.test_snapshots

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sqlfe needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

# A stamp records each install, which is repeated when pyproject.toml changes.
$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/.installed
