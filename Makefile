PYTHON ?= python3
BIN := .venv/bin
PLUGINS := $(patsubst %/pyproject.toml,%,$(wildcard plugins/*/pyproject.toml))
LOCK := .ci/constraints.txt
LOWEST := .venv/lowest

# Runs a command with pip held to the locked versions. `pip -c` does not reach isolated builds, so
# this uses the environment: builds obey PIP_CONSTRAINT in older versions of pip, and
# PIP_BUILD_CONSTRAINT in newer ones. pip splits both at spaces, so the path is given as a URL.
SPACE := $() $()
LOCK_URL := file://$(subst $(SPACE),%20,$(abspath $(LOCK)))
LOCKED := PIP_CONSTRAINT="$(LOCK_URL)" PIP_BUILD_CONSTRAINT="$(LOCK_URL)"

# Without cached bytecode, every process that a test starts would compile the host again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo console picture test test-slow test-browser lowest installs lint lock benchmark benchmark-smoke crash soak

demo: .venv/.demo
	@$(BIN)/python examples/demo.py

console: .venv/.demo
	@$(BIN)/python examples/console.py

picture: .venv/.demo
	COLUMNS=90 $(BIN)/python examples/demo.py docs/demo.svg

# Tests keep their files in memory if there is space, since syncing to disk takes a third of the time.
SHARED_MEMORY = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 1e6 { print "/dev/shm" }')

TEST_OPTIONS := -q -n 3 --dist worksteal

test: .venv/.dev
	$(SHARED_MEMORY:%=TMPDIR=%) $(BIN)/pytest $(TEST_OPTIONS) \
		-m 'not slow and not browser and not installs and not benchmarks'

test-slow: .venv/.dev
	$(SHARED_MEMORY:%=TMPDIR=%) $(BIN)/pytest $(TEST_OPTIONS) -m slow

# Needs Chromium on PATH.
test-browser: .venv/.dev
	$(SHARED_MEMORY:%=TMPDIR=%) $(BIN)/pytest -q -n 2 -m browser plugins/console

# Runs `test` and `test-slow` with the lowest declared version of each dependency.
lowest: $(LOWEST)/.installed
	$(SHARED_MEMORY:%=TMPDIR=%) $(LOWEST)/bin/pytest $(TEST_OPTIONS) \
		-m 'not browser and not installs and not benchmarks'

installs: .venv/.dev
	$(LOCKED) $(BIN)/pytest -q -m installs tests/test_guide.py tests/test_bundle.py

# For example: make benchmark OPTIONS='turn calls'
benchmark: .venv/.dev .venv/nanobot/.installed
	PYTHONPATH=tests $(BIN)/python -m benchmarks --nanobot .venv/nanobot/bin/python $(OPTIONS)

# Runs every benchmark at a tiny size, to check that they still work.
benchmark-smoke: .venv/.dev
	$(SHARED_MEMORY:%=TMPDIR=%) $(BIN)/pytest -q -m benchmarks tests/benchmarks

# For example: make crash OPTIONS='--kills 20 --seed 7'
crash soak: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m endurance.$@ $(OPTIONS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/towncrier build --draft --version unreleased > /dev/null

# Moves every locked package to its newest allowed release. Run it after changing a dependency.
# No project lists `editables`: hatchling asks for it during an editable build.
lock: | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check --upgrade uv
	echo 'editables~=0.3' | $(BIN)/uv pip compile -q --upgrade --universal --python-version 3.11 \
		--no-annotate --no-emit-package mcpl-host --custom-compile-command 'make lock' -o $(LOCK) \
		--extra dev --extra test - pyproject.toml $(PLUGINS:%=%/pyproject.toml) docs/zulip/pyproject.toml

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mcpl-host needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e . \
		$(patsubst %,-e plugins/%,console discord notes schedule slack telegram)
	@touch $@

.venv/.dev: $(LOCK) pyproject.toml $(PLUGINS:%=%/pyproject.toml) | $(BIN)/pip
	$(LOCKED) $(BIN)/pip install -q --disable-pip-version-check -e '.[dev]' $(PLUGINS:%=-e %)
	@touch $@

# The first step pins each direct dependency at its bound, whatever other packages need, so a bound
# that cannot be installed is an error. The second keeps all other packages at their locked versions
# where it can, and otherwise takes the lowest, so that a new release changes nothing. The linters
# are left out, because they need newer versions of some dependencies than the host does.
$(LOWEST)/.installed: COMPILE = $(BIN)/uv pip compile -q --python $(@D) --only-binary :all: \
	--no-emit-package mcpl-host --extra http pyproject.toml $(PLUGINS:%=%/pyproject.toml)
$(LOWEST)/.installed: .venv/.dev Makefile
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(@D)
	$(COMPILE) --resolution lowest-direct --no-deps -o $(@D)/direct.txt
	cp $(LOCK) $(@D)/all.txt
	printf '%s\n' hypothesis pytest pytest-timeout pytest-xdist | \
		$(COMPILE) - --resolution lowest -c $(@D)/direct.txt -o $(@D)/all.txt
	$(BIN)/uv pip install -q --python $(@D) --build-constraints $(LOCK) -r $(@D)/all.txt \
		-e . $(PLUGINS:%=-e %)
	@touch $@

# nanobot is a benchmark baseline. It needs an older MCP SDK than ours, so it has its own environment.
.venv/nanobot/.installed: | $(BIN)/pip
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/pip install -q --disable-pip-version-check nanobot-ai==0.3.5
	@touch $@
