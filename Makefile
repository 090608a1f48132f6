PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint container windows

# The marker is newer than the files that say what to install.
.venv/installed: pyproject.toml requirements.txt requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

# Without a terminal to press Ctrl-C in, it stops by itself.
demo: .venv/installed
	$(BIN)/qloop demo $$(test -t 0 || echo --once)

quick: .venv/installed
	$(BIN)/pytest -n 2 --quick

test: .venv/installed
	$(BIN)/pytest -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

container:
	deploy/try-container.sh

# Windows' Python under Wine. The first run downloads both.
windows: .venv/installed
	tests/wine.sh -m pytest --noconftest --import-mode=importlib -p no:cacheprovider tests/test_platforms.py
