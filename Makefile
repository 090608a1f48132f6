PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# The marker is newer than the files that say what to install.
.venv/installed: pyproject.toml requirements.txt requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

demo: .venv/installed
	$(BIN)/qloop train Taxi-v4 --out policies/taxi.json
	$(BIN)/qloop train CartPole-v1 --out policies/cartpole.pt
	$(BIN)/qloop serve policies --workers 2 & trap "kill $$!; wait" EXIT; \
	curl -sS --retry 10 --retry-connrefused localhost:8000/v1/policies/cartpole/act \
		-d '{"state": [0, 0.1, 0.02, 0]}' && $(BIN)/qloop play taxi --learn

test: .venv/installed
	$(BIN)/pytest -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
