PYTHON ?= python3
UV ?= uv
VENV := .venv
PINS := constraints.txt
BIN := $(VENV)/bin
RUNTIME := $(VENV)/.runtime
PACKAGES := $(VENV)/.packages
KERNELS := $(VENV)/.kernels
NEWEST := .venv/newest
OLDEST := .venv/oldest
ROBOT := .venv/robot
WARM_UP := -c "from streamcl.model import warm_up; warm_up()"

OLDEST_PINS := .ci/constraints-oldest.txt
ROBOT_PINS := .ci/constraints-robot.txt
OLDEST_REQUIREMENTS := { $(PYTHON) deploy/requirements.py --oldest bags fleet mqtt xlsx; \
	printf '%s\n' hypothesis pandas pytest pytest-timeout scikit-learn setuptools; }
# This pin is moved by hand, since another release of torch can mean several GB of downloads.
TORCH := torch==2.13.0
# streamcl is built with the pinned setuptools. An isolated build would fetch the newest.
INSTALL := pip install --quiet --no-build-isolation
COMPILE := $(UV) pip compile --quiet --no-annotate --custom-compile-command "make pins"

# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest test-newest lint install environments pins renew-pins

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
		tests/commands/test_bridge.py tests/commands/test_main.py tests/estimators/test_river.py

# All the tests, with the newest release of each library that pyproject.toml allows, apart from torch.
test-newest:
	$(PYTHON) -m venv --clear $(NEWEST)
	echo $(TORCH) > $(NEWEST)/constraints.txt
	$(MAKE) test VENV=$(NEWEST) PINS=$(NEWEST)/constraints.txt

# Writes the pinned lists, with uv. It moves only the pins that pyproject.toml no longer allows.
pins:
	echo $(TORCH) | $(COMPILE) $(UPGRADE) pyproject.toml --all-extras --constraints - \
		--universal --python-version 3.11 --output-file $(PINS)
	$(OLDEST_REQUIREMENTS) | $(COMPILE) $(UPGRADE) - \
		--universal --python-version 3.11 --output-file $(OLDEST_PINS)
	echo setuptools | $(COMPILE) $(UPGRADE) pyproject.toml - \
		--python-version 3.10 --output-file $(ROBOT_PINS)

# Moves every pin to the newest release.
renew-pins: UPGRADE := --upgrade
renew-pins: pins

lint: $(PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(KERNELS) $(PACKAGES)

# Two more installs, for tests/deploy/test_installs.py. This needs python3.10 on the PATH.
environments: $(OLDEST)/.installed $(ROBOT)/.installed

# All that the demo and the default model need: no torch, and no test tools.
$(RUNTIME): pyproject.toml $(PINS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python deploy/requirements.py \
		| $(BIN)/pip install --quiet --constraint $(PINS) --requirement /dev/stdin 'setuptools>=77'
	$(BIN)/$(INSTALL) --no-deps --editable .
	touch $@

$(PACKAGES): $(RUNTIME)
	$(BIN)/$(INSTALL) --constraint $(PINS) --editable ".[dev]"
	touch $@

# Compiles the modules and the kernels once, so that every command starts at full speed.
$(KERNELS): $(RUNTIME)
	$(BIN)/python -m compileall -q streamcl adapters
	$(BIN)/python $(WARM_UP)
	touch $@

# No torch, and every other library at its minimum version.
$(OLDEST)/.libraries: $(OLDEST_PINS)
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install --quiet --no-compile --requirement $(OLDEST_PINS)
	NUMBA_CACHE_DIR=$(OLDEST)/kernels $(OLDEST)/bin/python $(WARM_UP)
	touch $@

# Each install of streamcl writes to the checkout, so it waits for the one before.
$(OLDEST)/.installed: $(OLDEST)/.libraries $(PACKAGES)
	$(OLDEST)/bin/$(INSTALL) --no-deps --editable .
	touch $@

# The client alone on Python 3.10, as ROS 2 Humble has it.
$(ROBOT)/.installed: $(OLDEST)/.installed $(ROBOT_PINS) \
		$(wildcard streamcl/*.py streamcl/client/*.py streamcl/wire/*.py)
	python3.10 -m venv --clear $(ROBOT)
	$(ROBOT)/bin/pip install --quiet --requirement $(ROBOT_PINS)
	$(ROBOT)/bin/$(INSTALL) --no-deps .
	touch $@
