# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PINNED := --constraint constraints.txt --only-binary numpy setuptools --editable '.[dev]'
FOLDERS := analysis campaigns capture firmware targets
C_FILES = $(shell git ls-files '*.c' '*.cpp' '*.h')

.PHONY: demo test lint types imports layout firmware libraries native tools clean

demo: native
	$(BIN)/leaklab demo --out out/demo

test: .venv/dev native tools
	$(BIN)/pytest -n auto

lint: .venv/dev native types imports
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

firmware: native
	$(BIN)/leaklab firmware --out out/firmware

libraries: native
	$(BIN)/python examples/libraries/audit.py

# Rebuilds the emulator and the statistics kernels if their sources have changed.
native: .venv/base
	@$(BIN)/python setup.py --quiet build_ext --inplace

# Programs that only the tests need. Tests that lack one are skipped, but those that need cargo fail.
tools:
	@sh .ci/install qemu-system-arm qemu-system-arm || true
	@sh .ci/install gcc gcc || true
	@sh .ci/install cargo cargo || true
	@sh .ci/install c++ g++ || true
	@sh .ci/install verilator verilator || true
	@sh .ci/install yosys yosys || true
	@sh .ci/install chromium chromium || true

clean:
	rm -rf .venv build out

# The pinned environment with every extra; failing that, as on a newer Python, the core alone.
.venv/base: pyproject.toml constraints.txt
	@sh .ci/install arm-none-eabi-gcc gcc-arm-none-eabi || echo "Carrying on with the packaged clang."
	$(PYTHON) -m venv .venv
	$(PIP) $(PINNED) || $(PIP) setuptools --editable .
	touch $@

.venv/dev: .venv/base
	$(BIN)/python -c 'import pytest' 2>/dev/null || $(PIP) $(PINNED)
	touch $@
