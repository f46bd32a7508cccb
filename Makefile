PYTHON ?= python3
BIN := .venv/bin
PACKAGES := .venv/.packages
INSTALLED := .venv/.installed

.PHONY: demo test lint install

demo: $(INSTALLED)
	$(BIN)/streamcl demo

# One thread each: torch's threads spin, and would starve the other worker and the servers.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

lint: $(PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(INSTALLED)

$(PACKAGES): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Compiles the modules and the kernels once, so that every command starts at full speed.
$(INSTALLED): $(PACKAGES)
	$(BIN)/python -m compileall -q streamcl adapters
	$(BIN)/python -c "from streamcl.model import warm_up; warm_up()"
	touch $@
