PYTHON_VERSION := $(shell cat .python-version)
SYSTEM_PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
PYTHON := $(VENV)/bin/python
READY := $(VENV)/.ready
PEER := .venv-peer
BENCHMARKS ?= count accuracy paths verbs cluster training published pipeline survival lesions viewer
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test lint test-cluster images bench example-lesions lock

demo: $(READY)
	$(PYTHON) -m examples.demo

test: $(READY)
	$(PYTHON) -m pytest -n 2 --dist worksteal

lint: $(READY)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(VENV)/bin/lint-imports
	$(PYTHON) -m slideline check

test-cluster: $(READY)
	PYTHON=$(PYTHON) bash tests/cluster/run.sh

images: $(READY)
	$(PYTHON) containers/build.py $(if $(BASE),--base $(BASE)) $(if $(REGISTRY),--registry $(REGISTRY)) $(if $(PUSH),--push)

bench: $(READY) $(PEER)/.ready
	set -e; for name in $(BENCHMARKS); do PEER_PYTHON=$(PEER)/bin/python $(PYTHON) -m benchmarks.$$name; done

example-lesions: $(READY)
	$(PYTHON) -m examples.lesions

lock: $(READY)
	$(VENV)/bin/uv pip compile pyproject.toml --all-extras --universal --upgrade --python-version $(PYTHON_VERSION) \
		--no-header --no-annotate --quiet -o requirements.lock
	$(PYTHON) containers/build.py --lock

$(READY): pyproject.toml requirements.lock
	$(SYSTEM_PYTHON) -m venv $(VENV)
	$(PYTHON) -m pip install --quiet uv
	$(VENV)/bin/uv pip install --quiet --compile-bytecode --python $(PYTHON) -r requirements.lock -e .
	$(PYTHON) -m compileall -q src
	touch $@

$(PEER)/.ready: | $(READY)
	$(SYSTEM_PYTHON) -m venv $(PEER)
	$(VENV)/bin/uv pip install --quiet --python $(PEER)/bin/python instanseg-torch tiatoolbox
	touch $@
