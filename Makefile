# Every target makes the environment that it needs in .venv.
PYTHON ?= python3
EXTRAS ?= test
VENV := .venv
BIN := $(VENV)/bin
PYTEST := -m pytest --numprocesses=auto --dist=worksteal
# The tests start hundreds of interpreters.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-oldest lint venv

demo: $(VENV)/has-onnxruntime
	$(BIN)/autosched tune mobilenet --time 1m --against onnxruntime

test: $(VENV)/has-test
	$(BIN)/python $(PYTEST) -m "not long"

# Also the emulators, servers, chaos and long suites. A test whose program or package is missing is skipped.
test-all: $(VENV)/has-test
	$(BIN)/python $(PYTEST)

# With every dependency at its lower bound. EXTRAS=torch,test adds PyTorch's; in the other order uv takes a later one.
test-oldest: | venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python build/oldest
	$(BIN)/uv pip install --quiet --python build/oldest --resolution lowest-direct --editable ".[$(EXTRAS)]"
	build/oldest/bin/python $(PYTEST)

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

venv: $(VENV)/has-pip

$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	touch $@

$(VENV)/has-onnxruntime $(VENV)/has-test $(VENV)/has-dev: $(VENV)/has-%: pyproject.toml | venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
