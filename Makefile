PYTHON ?= python3
BIN := .venv/bin
RUNTIME := .venv/.runtime
PACKAGES := .venv/.packages
KERNELS := .venv/.kernels
OLDEST := .venv/oldest
ROBOT := .venv/robot
WARM_UP := -c "from streamcl.model import warm_up; warm_up()"

# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest lint install environments

demo: $(KERNELS)
	$(BIN)/streamcl demo

# Tests wait about half of the time, so four workers keep two cores busy. Each takes a file at a time,
# in the order of tests/conftest.py, because a file's tests share their servers.
# One thread each: torch's threads spin, and would starve the other workers and the servers.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

# The tests that lean hardest on libraries, with each library at its minimum version.
test-oldest: $(OLDEST)/.installed
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$(OLDEST)/kernels $(OLDEST)/bin/pytest --quiet \
		tests/wire tests/monitor/test_metrics.py tests/commands/test_bags.py \
		tests/commands/test_bridge.py tests/commands/test_main.py

lint: $(PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(KERNELS) $(PACKAGES)

# Two more installs, for tests/deploy/test_installs.py. This needs python3.10 on the PATH.
environments: $(OLDEST)/.installed $(ROBOT)/.installed

# All that the demo and the default model need: no torch, and no test tools.
$(RUNTIME): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python deploy/requirements.py | $(BIN)/pip install --quiet --requirement /dev/stdin
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

$(PACKAGES): $(RUNTIME) constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Compiles the modules and the kernels once, so that every command starts at full speed.
$(KERNELS): $(RUNTIME)
	$(BIN)/python -m compileall -q streamcl adapters
	$(BIN)/python $(WARM_UP)
	touch $@

# No torch, and every other library at its minimum version.
$(OLDEST)/.libraries: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(PYTHON) deploy/requirements.py --oldest bags fleet mqtt xlsx \
		| $(OLDEST)/bin/pip install --quiet --no-compile --requirement /dev/stdin \
		hypothesis pytest pytest-timeout
	NUMBA_CACHE_DIR=$(OLDEST)/kernels $(OLDEST)/bin/python $(WARM_UP)
	touch $@

# Each install of streamcl writes to the checkout, so it waits for the one before.
$(OLDEST)/.installed: $(OLDEST)/.libraries $(PACKAGES)
	$(OLDEST)/bin/pip install --quiet --no-deps --editable .
	touch $@

# The client alone on Python 3.10, as ROS 2 Humble has it, by the command in docs/deploy.md.
$(ROBOT)/.installed: $(OLDEST)/.installed $(wildcard streamcl/*.py streamcl/client/*.py streamcl/wire/*.py)
	python3.10 -m venv --clear $(ROBOT)
	$(ROBOT)/bin/pip install --quiet --no-deps . pyzmq msgspec
	touch $@
