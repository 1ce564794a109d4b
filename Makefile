PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# `make demo ARGS="--seed 1"` passes more arguments on.
ARGS ?=
# More options for pip, where it installs Paceline and its extras.
PIP_FLAGS ?=
# The Python of the GPU machine, and where the bundle of what it lacks is put.
GPU_PYTHON ?= 3.12
WHEELS ?= .gpu-wheels
WITH_SCRIPTS := PYTHONPATH="scripts$${PYTHONPATH:+:$$PYTHONPATH}"
QUICK_TESTS := tests/replay tests/learner tests/actors tests/paceline/test_settings.py \
	$(addprefix tests/services/test_,feed.py inference.py weights.py) --ignore tests/learner/test_ranks.py

.PHONY: install demo bench lint lint-deploy docs test test-quick test-long test-packages test-tools gpu-wheels gpu-check generated constraints

install: $(VENV)/installed
	@scripts/system-packages.sh run

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info[:2] in ((3, 11), (3, 12)) or sys.exit("Paceline needs Python 3.11 or 3.12. Name one: make PYTHON=python3.12 ...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/system-packages.sh venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet $(PIP_FLAGS) -c constraints.txt -e '.[all,dev]'
	touch $@

demo: install
	$(BIN)/paceline train --config examples/demo.yaml $(ARGS)

$(VENV)/peers: $(VENV)/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[bench]'
	$(BIN)/python scripts/rebuild_torchrl.py
	touch $@

bench: install $(VENV)/peers
	$(BIN)/paceline bench $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/mkdocs build

# Where there is a network, on x86-64 Debian or Ubuntu.
gpu-wheels:
	@scripts/system-packages.sh bundle
	$(WITH_SCRIPTS) $(PYTHON) -m gpu_check.bundle $(WHEELS) $(GPU_PYTHON)

# With that bundle it installs nothing, and needs no network. Otherwise it uses the install.
gpu-check:
ifneq ($(wildcard $(WHEELS)/bundle.tar.xz),)
	$(WITH_SCRIPTS) $(PYTHON) -m gpu_check --wheels $(WHEELS) $(ARGS)
else
	$(MAKE) install
	PATH="$(abspath $(BIN)):$$PATH" $(WITH_SCRIPTS) $(BIN)/python -m gpu_check $(ARGS)
endif

$(VENV)/extras: $(VENV)/installed
	$(BIN)/pip install --quiet $(PIP_FLAGS) -c constraints.txt -e '.[lerobot,minari,onnx,transformers,wandb,mlflow]'
	touch $@

# It waits for the virtual environment, whose making may hold apt's lock.
test-packages: | $(BIN)/pip
	@scripts/system-packages.sh run
	@scripts/system-packages.sh test

test-tools: test-packages $(VENV)/extras

lint-deploy: test-packages $(VENV)/installed
	shellcheck .ci/run deploy/*.sh scripts/*.sh tests/support/*.sh
	$(BIN)/hadolint deploy/Dockerfile

# Tests start hundreds of Pythons, each of which would otherwise compile the sources again.
test test-quick test-long: export PYTHONDONTWRITEBYTECODE :=

# Most installed files are never imported, so the tests compile only those that they need.
# Three workers fill two cores, since whole runs spend part of their time waiting.
test:
	$(MAKE) --jobs 2 test-tools PIP_FLAGS=--no-compile
	$(MAKE) --jobs 2 lint docs lint-deploy
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

# For use while editing: all that needs no whole run.
test-quick: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(QUICK_TESTS) $(ARGS)

$(VENV)/robots/installed: $(VENV)/installed scripts/robot-test-tools.sh
	scripts/robot-test-tools.sh $(VENV)

test-long: test-tools $(VENV)/peers $(VENV)/robots/installed
	@scripts/system-packages.sh browser
	@scripts/system-packages.sh slurm
	$(BIN)/pip install --quiet -c constraints.txt -e '.[browser]'
	$(BIN)/pip install --quiet -e '.[s3]'  # Unconstrained: it needs an older dateutil.
	test -x $(VENV)/weed/bin/weed || micromamba create -qy -p $(abspath $(VENV))/weed -c conda-forge seaweedfs
	PATH="$$PATH:$(abspath $(VENV))/weed/bin" $(BIN)/pytest -m long $(ARGS)

# The files that follow from the code and from results/.
generated: $(VENV)/installed
	$(BIN)/python scripts/generate.py

constraints: $(VENV)/installed
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
