PYTHON ?= python3
BIN := .venv/bin

.PHONY: bounds docs demo test lint

demo: .venv/installed
	$(BIN)/luxfix demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed-docs
	$(BIN)/mkdocs build

bounds: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/bounds lowest
	PATH="$(CURDIR)/$(BIN):$$PATH" .ci/bounds newest

# For the node's tests. These wheels restart every Python that sees them, so they get an environment of their own.
.venv/ros/installed: | $(BIN)/pip
	$(BIN)/python -m venv .venv/ros
	.venv/ros/bin/pip install --quiet --no-compile "ros-rclpy==9.1.*" ros-rmw-fastrtps-cpp ros-diagnostic-msgs \
		ros-geometry-msgs ros-nav-msgs ros-sensor-msgs
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@

.venv/installed-docs: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[docs]"
	touch $@
