# Everything installs into this folder: uv into .tools, and the package into .venv.
PYTHON ?= python3
VENV ?= .venv
VERSION ?= 3.12
UV := .tools/uv/bin/uv
BIN := $(VENV)/bin
INSTALL = $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: demo install test test-slow test-lowest test-latest lint paper notebooks bench bench-accuracy bench-tables bench-networks bench-families bench-coverage bench-laboratory bench-calibration wheel-check

demo: install
	$(BIN)/bayesmlp demo --out out/demo

install: $(VENV)/.installed

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

test-slow: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m slow $(ARGS)

# The oldest versions that pyproject.toml allows, and the newest, each in its own environment.
test-lowest: RESOLUTION = lowest-direct
test-lowest: ARGS ?= tests/tables tests/features tests/test_released.py tests/inference/backend
test-latest: RESOLUTION = highest
test-lowest test-latest: $(UV)
	$(UV) venv --quiet --clear --python "$$(scripts/find-python $(VERSION))" .tools/$@
	$(UV) pip install --quiet --python .tools/$@ --resolution $(RESOLUTION) --editable .
	$(UV) pip install --quiet --python .tools/$@ --group dev
	OMP_NUM_THREADS=1 .tools/$@/bin/pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy bayesmlp

paper: install
	$(BIN)/bayesmlp paper --out out/paper --jobs -1

notebooks: $(VENV)/.dev
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

bench: $(VENV)/.peers $(VENV)/.tables
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-accuracy: install
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

bench-tables: $(VENV)/.tables
	$(BIN)/python -m benchmarks.tables $(ARGS)

bench-networks: install
	$(INSTALL) --group networks
	$(BIN)/python -m benchmarks.networks $(ARGS)

bench-families: $(VENV)/.tables
	$(BIN)/python -m benchmarks.families $(ARGS)

bench-coverage: install
	$(BIN)/python -m benchmarks.coverage $(ARGS)

bench-laboratory: $(VENV)/.tables
	$(INSTALL) --group searches || echo "BoTorch did not install, so it is left out."
	$(BIN)/python -m benchmarks.laboratory $(ARGS)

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
