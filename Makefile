PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# `make demo ARGS="--seed 1"` passes more arguments on.
ARGS ?=

.PHONY: install demo bench lint test test-long test-tools generated constraints

install: $(VENV)/installed
	@scripts/system-packages.sh run

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info[:2] in ((3, 11), (3, 12)) or sys.exit("Paceline needs Python 3.11 or 3.12. Name one: make PYTHON=python3.12 ...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/system-packages.sh venv
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[all,dev]'
	touch $@

demo: install
	$(BIN)/paceline train dmc:cartpole_balance --preset cpu --aux taco --actors 2 $(ARGS)

$(VENV)/peers: $(VENV)/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[bench]'
	touch $@

bench: install $(VENV)/peers
	$(BIN)/paceline bench $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-tools: install
	@scripts/system-packages.sh test

test: lint test-tools
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

test-long: test-tools $(VENV)/peers
	@scripts/system-packages.sh browser
	$(BIN)/pip install --quiet -c constraints.txt -e '.[browser]'
	$(BIN)/pytest -m long $(ARGS)

# The files that follow from the code: settings reference, cluster files and dashboards.
generated: $(VENV)/installed
	$(BIN)/python scripts/generate.py

constraints: $(VENV)/installed
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
