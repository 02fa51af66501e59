PYTHON ?= python3
BIN := .venv/bin
PLUGINS := $(patsubst %/pyproject.toml,%,$(wildcard plugins/*/pyproject.toml))

# Or else every process that a test starts would compile the host again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo picture test installs lint benchmark crash soak

demo: .venv/.demo
	@$(BIN)/python examples/demo.py

picture: .venv/.demo
	COLUMNS=90 $(BIN)/python examples/demo.py docs/demo.svg

# Every test syncs its commits to disk, which takes a third of the time unless that is memory.
SHARED_MEMORY = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 1e6 { print "/dev/shm" }')

test: .venv/.dev
	$(SHARED_MEMORY:%=TMPDIR=%) $(BIN)/pytest -q -n 3 --dist worksteal -m 'not installs'

installs: .venv/.dev
	$(BIN)/pytest -q -m installs tests/test_guide.py

# For example: make benchmark OPTIONS='turn calls'
benchmark: .venv/.dev .venv/nanobot/.installed
	PYTHONPATH=tests $(BIN)/python -m benchmarks --nanobot .venv/nanobot/bin/python $(OPTIONS)

# For example: make crash OPTIONS='--kills 20 --seed 7'
crash soak: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m endurance.$@ $(OPTIONS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/towncrier build --draft --version unreleased > /dev/null

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mcpl-host needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e . -e plugins/discord -e plugins/telegram
	@touch $@

.venv/.dev: pyproject.toml $(PLUGINS:%=%/pyproject.toml) | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.[dev]' $(PLUGINS:%=-e %)
	@touch $@

# A baseline, which needs an older MCP SDK than ours.
.venv/nanobot/.installed: | $(BIN)/pip
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install -q --disable-pip-version-check nanobot-ai==0.3.5
	@touch $@
