# Everything installs into this folder: uv into .tools, and the package into .venv.
PYTHON ?= python3
VENV ?= .venv
VERSION ?= 3.12
UV := .tools/uv/bin/uv
BIN := $(VENV)/bin
INSTALL = $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: demo install test lint paper notebooks bench bench-accuracy bench-tables bench-calibration wheel-check

demo: install
	$(BIN)/bayesmlp demo --out out/demo

install: $(VENV)/.installed

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy bayesmlp

paper: install
	$(BIN)/bayesmlp paper --out out/paper --jobs -1

notebooks: $(VENV)/.dev
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-accuracy: install
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

bench-tables: $(VENV)/.tables
	$(BIN)/python -m benchmarks.tables $(ARGS)

bench-calibration: install
	$(BIN)/python -m benchmarks.calibration

wheel-check: $(UV)
	scripts/check-install $(UV) "$$(scripts/find-python $(VERSION))"

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --constraint constraints.txt uv

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --python "$$(scripts/find-python $(VERSION))" $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --compile-bytecode --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(INSTALL) --compile-bytecode --editable '.[dask]' --group dev
	touch $@

$(VENV)/.peers: $(VENV)/.installed
	$(INSTALL) --group peers
	touch $@

$(VENV)/.tables: $(VENV)/.installed
	$(INSTALL) --group tables
	touch $@
