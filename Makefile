PYTHON ?= python3
BIN := .venv/bin
# The command that installs into the environment given. CI names uv, which is quicker but ignores pip's settings.
INSTALL ?= $(BIN)/pip --python $(1) install
# Two processes fill two cores, so more threads in each would only wait for one another.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
TESTS ?= -m "not slow"

.PHONY: bounds compiled docs demo test test-all lint

demo: .venv/installed
	$(BIN)/luxfix compile
	$(BIN)/luxfix demo

test: compiled
	$(PYTEST) $(TESTS)

# The guides come first, to show that `luxfix compile` has left them nothing to compile.
# The rest share one run, and so their fits.
test-all: compiled
	$(PYTEST) --dist load tests/test_guides.py
	$(MAKE) test TESTS="--ignore tests/test_guides.py"

# Before the tests, or each of their processes would compile the same kernels.
compiled: .venv/installed-dev
	$(BIN)/luxfix compile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed-docs
	$(BIN)/mkdocs build

bounds: bounds-lowest bounds-newest

bounds-%: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/bounds $*

# For the node's tests. These wheels restart every Python that sees them, so they get an environment of their own.
.venv/ros/installed: | $(BIN)/pip
	$(BIN)/python -m venv --without-pip .venv/ros
	$(call INSTALL,.venv/ros) --quiet --no-compile "ros-rclpy==9.1.*" ros-rmw-fastrtps-cpp ros-diagnostic-msgs \
		ros-geometry-msgs ros-nav-msgs ros-sensor-msgs
	touch $@

# For the test of the kit's YAML. ESPHome pins its dependencies, so it gets an environment of its own too.
.venv/esphome/installed: | $(BIN)/pip
	$(BIN)/python -m venv --without-pip .venv/esphome
	$(call INSTALL,.venv/esphome) --quiet --no-compile esphome
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(call INSTALL,.venv) --editable ".[live]"
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(call INSTALL,.venv) --editable ".[dev]"
	touch $@

.venv/installed-docs: pyproject.toml | $(BIN)/pip
	$(call INSTALL,.venv) --editable ".[docs]"
	touch $@
