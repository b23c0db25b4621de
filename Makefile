PYTHON ?= python3
VENV ?= .venv
LOCK ?= requirements/dev.lock
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
GENERATED ?= client/python

.PHONY: install demo test lint generate generate-python lock

install: $(INSTALLED)

$(INSTALLED): $(LOCK) pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --require-hashes --requirement $(LOCK)
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q client/python client/cli server
	touch $@

# The example's plan holds an error, which would otherwise be the exit code.
demo: $(INSTALLED)
	$(BIN)/meshplan plan --fail-on never examples/upstream-port/before.nomad.hcl examples/upstream-port/after.nomad.hcl

test: $(INSTALLED)
	$(BIN)/pytest --quiet -rfEs $(TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

PROTOC = PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iprotos

generate: generate-python
	$(BIN)/python scripts/findings_page.py > docs/findings.md

generate-python: $(INSTALLED)
	$(PROTOC) --python_out=$(GENERATED) --mypy_out=quiet:$(GENERATED) $$(find protos -name '*.proto')
	$(PROTOC) --grpc_python_out=$(GENERATED) --mypy_grpc_out=quiet:$(GENERATED) meshplan/v1/plan_service.proto

# Needs uv.
UV ?= uv
COMPILE = $(UV) pip compile --quiet --universal --generate-hashes --no-header --python-version 3.11
FLOORS = sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\(.*\)".*/\1==\2/p' pyproject.toml
TEST_TOOLS = editables hatchling hypothesis msgpack pytest

lock:
	$(COMPILE) pyproject.toml --group dev --output-file requirements/dev.lock
	$(COMPILE) pyproject.toml --constraint requirements/dev.lock --output-file requirements/runtime.lock
	echo hatchling | $(COMPILE) - --constraint requirements/dev.lock --output-file requirements/build.lock
	($(FLOORS); printf '%s\n' $(TEST_TOOLS)) | $(COMPILE) - --output-file requirements/lowest.lock
