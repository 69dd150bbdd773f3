# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
PINNED := --constraint constraints.txt --only-binary numpy
FOLDERS := analysis campaigns capture firmware targets
C_FILES = $(shell git ls-files '*.c' '*.cpp' '*.h')
# Python compiles only the modules that are used, when it first imports them, and keeps them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint types imports layout docs firmware libraries bench native compiler tools clean

# It needs no extra, and only the builds of the emulator that this processor runs.
demo: compiler .venv/base
	@LEAKLAB_TARGET=native $(BIN)/python setup.py --quiet build_ext --inplace
	$(BIN)/leaklab demo --quick --out out/demo

test: native tools
	$(BIN)/pytest -n auto --dist worksteal

lint: compiler native types imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/python .ci/warnings.py

types: .venv/dev layout
	MYPYPATH=build/layout $(BIN)/mypy --strict -p leaklab

imports: .venv/dev layout
	PYTHONPATH=build/layout $(BIN)/lint-imports --no-cache --no-logo

# The package as it is installed, made of links, for tools that do not read `package-dir`.
layout:
	@rm -rf build/layout && mkdir -p build/layout/leaklab
	@for path in $(FOLDERS) campaigns/root/*.py*; do ln -s ../../../$$path build/layout/leaklab; done

# The manual as a site, in out/docs. A broken link or anchor is a warning, and fails the build.
docs: native
	$(BIN)/python -m sphinx -q --fail-on-warning --fresh-env --doctree-dir build/docs docs out/docs

firmware: compiler native
	$(BIN)/leaklab firmware --out out/firmware

libraries: compiler native
	$(BIN)/python examples/libraries/audit.py

# With Rainbow as a peer too, where its Qt has a wheel.
bench: compiler native
	$(PIP) $(PINNED) --no-build-isolation --editable '.[rainbow]' || true
	$(BIN)/leaklab bench

# Rebuilds the emulator and the statistics kernels if their sources have changed.
native: .venv/dev
	@$(BIN)/python setup.py --quiet build_ext --inplace
	@$(BIN)/python -m compileall -q $(FOLDERS)

compiler:
	@sh .ci/install arm-none-eabi-gcc gcc-arm-none-eabi || echo "Carrying on with the packaged clang."

# Programs that only the tests need. Tests that lack one are skipped, but those that need cargo fail.
tools: compiler
	@sh .ci/install qemu-system-arm qemu-system-arm || true
	@sh .ci/install gcc gcc || true
	@sh .ci/install cargo cargo || true
	@sh .ci/install c++ g++ || true
	@sh .ci/install verilator verilator || true
	@sh .ci/install yosys yosys || true
	@sh .ci/install chromium chromium || true

clean:
	rm -rf .venv build out

# The pinned versions; failing that, as on a newer Python, the newest.
.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) $(PINNED) setuptools ziglang
	export LEAKLAB_TARGET=native; $(PIP) $(PINNED) --no-build-isolation --editable . \
	    || $(PIP) --no-build-isolation --editable .
	touch $@

.venv/dev: .venv/base
	LEAKLAB_TARGET=native $(PIP) $(PINNED) --no-build-isolation --editable '.[dev]'
	touch $@
