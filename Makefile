# Every target works alone: it first creates .venv and installs what it needs.
PYTHON ?= python3
BIN := .venv/bin
DEV := .venv/.dev-installed
EXAMPLE := .venv/.example-installed
PEERS := .venv/.peers-installed

PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
GENERATE := $(BIN)/python -m opwright generate opdefs -o generated --docs docs/ops
COMPILE := $(BIN)/python -m opwright.generator.build
# As an install would, so that start-up is quick even where Python may not write bytecode.
BYTECODE := $(BIN)/python -m compileall -q generator runtime generated opwright
PYTEST := $(BIN)/python -m pytest
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
# Sweeps over every case, and random draws: `make test` leaves them to `make test-sweeps`.
SWEEPS := tests/math tests/properties tests/library/test_vectorised.py \
	tests/saving/test_checkpoint_faults.py tests/tracing/test_random_programs.py \
	tests/packs/test_gallery_wheel.py tests/train/test_update_loops.py \
	tests/train/test_update_rules.py tests/specs/test_library_specs.py \
	tests/specs/test_long_kernels.py tests/native/test_ragged_nests.py \
	tests/cluster/test_mixing.py tests/cluster/test_random_models.py \
	tests/cluster/test_synchronous_steps.py
QUICK := $(addprefix --ignore=,$(SWEEPS))

.PHONY: help generate compile check test test-sweeps fuzz sanitize test-peers test-install test-oldest test-oldest-extras test-arm64 compatibility lint format example bench clean
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-18s %s\n", $$1, $$2 }' Makefile

generate: $(DEV) docs/spec.schema.json ## Render opdefs/ into generated/, and compile it
	$(GENERATE)
	$(COMPILE)
	$(BYTECODE)

compile: $(DEV) ## Compile generated/ as it stands (honours CC, CFLAGS, LDFLAGS and OPWRIGHT_CFLAGS)
	$(COMPILE)
	$(BYTECODE)

check: $(DEV) ## Fail if generated/ is out of date
	$(GENERATE) --check

test: compile ## Run the tests that need no peer, but for the sweeps (ARGS goes to pytest)
	$(PYTEST) $(IN_PARALLEL) $(QUICK) $(ARGS)

test-sweeps: compile ## Run the exhaustive tests and the property tests
	$(PYTEST) $(IN_PARALLEL) $(SWEEPS) $(ARGS)

# Covered: the drivers, the fast path, the built-in kernels and the tests' own packs, at -O1 and so
# not as vectorised. Not covered: Python, NumPy and BLAS themselves; leaks; signed overflow, which
# -fwrapv defines; and overruns that stay within one allocation, such as a variable's padding or a
# walk's workspace. TSan runs only the tests of threads, and none that forks.
sanitize: $(DEV) ## Run the tests of native code under ASan, UBSan and TSan (Linux and gcc)
	tools/sanitize.sh address $(ARGS)
	tools/sanitize.sh thread $(ARGS)

EXAMPLES ?= 1000
SEED ?= 1
fuzz: compile ## Run the property tests for longer, on other draws (takes EXAMPLES and SEED)
	OPWRIGHT_EXAMPLES=$(EXAMPLES) $(PYTEST) --numprocesses auto --hypothesis-seed=$(SEED) \
		tests/properties tests/tracing/test_random_programs.py \
		tests/cluster/test_random_*.py $(ARGS)

test-peers: $(PEERS) compile ## Install the peers, compare results with theirs, and train on Ray
	$(PYTEST) $(IN_PARALLEL) tests/peers $(ARGS)

test-install: $(DEV) ## Install from a wheel and from a git URL, and run an op
	$(PYTEST) tests/project/test_install.py $(ARGS)

# Another black lays generated/ out differently, which the test that is left out would report.
test-oldest: compile build/oldest ## Run the tests with the oldest dependencies allowed (Python 3.11)
	PYTHONPATH=$(CURDIR)/build/oldest $(PYTEST) $(IN_PARALLEL) $(QUICK) \
		-k 'not regenerated_byte_for_byte' $(ARGS)

test-oldest-extras: $(PEERS) compile build/oldest-extras ## The same for the extras (some 7 GB, with CUDA)
	PYTHONPATH=$(CURDIR)/build/oldest-extras $(PYTEST) $(IN_PARALLEL) $(ARGS) \
		tests/packs/test_tensorflow_*.py tests/peers/test_ray_*.py tests/peers/test_torch_*.py \
		tests/peers/test_tensorboard_*.py

test-arm64: $(DEV) ## Cross-compile for arm64, and test the kernels under qemu-user
	tools/test_arm64.sh

compatibility: $(PEERS) compile ## Fail if the public API or an op has changed (see .ci/baseline)
	$(BIN)/python tools/api_snapshot.py | diff -u .ci/public_api.txt - || { echo "If that \
	breaks no caller: $(BIN)/python tools/api_snapshot.py > .ci/public_api.txt"; exit 1; }
	rm -rf build/baseline && mkdir -p build/baseline
	git archive "$$(git log -1 --format=%H -- .ci/baseline)" opdefs | tar -x -C build/baseline
	$(BIN)/python -m opwright diff build/baseline/opdefs opdefs

lint: $(DEV) ## Run black, ruff and mypy, and compile all C with warnings as errors
	$(BIN)/black --check --quiet --diff .
	$(BIN)/ruff check --quiet .
	$(BIN)/mypy -p opwright
	$(BIN)/mypy benchmarks examples tools setup.py
	$(COMPILE) --strict $(wildcard benchmarks/*.c)

format: $(DEV) ## Apply ruff's fixes and black to all but generated/
	$(BIN)/ruff check --quiet --fix-only --extend-exclude generated .
	$(BIN)/black --quiet --extend-exclude '^/generated/' .

example: $(EXAMPLE) compile ## Train a small network on scikit-learn's digits, and plot it
	$(BIN)/python examples/digits.py $(ARGS)

bench: $(PEERS) compile ## Install the peers, and time opwright against them (takes ARGS)
	$(BIN)/python -m benchmarks $(ARGS)

clean: ## Delete what was compiled or cached, but keep .venv and generated/
	rm -rf build dist *.egg-info runtime/native/*.so .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find . -name '.venv*' -prune -o -name __pycache__ -prune -exec rm -rf {} +

docs/spec.schema.json: generator/ir/dtypes.py $(wildcard generator/spec/*.py) | $(DEV)
	$(BIN)/python -m opwright schema > $@.tmp
	@mv $@.tmp $@

build/oldest build/oldest-extras: build/%: requirements-%.txt | $(DEV)
	rm -rf $@ && $(PIP_INSTALL) --no-warn-conflicts --target $@ -r $<

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("opwright needs Python 3.11 or later: name one, as in make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# In the compat mode the clone is on the path. A type checker cannot follow the default import hook.
$(DEV): requirements-dev.txt pyproject.toml | $(BIN)/pip
	$(PIP_INSTALL) -r requirements-dev.txt
	OPWRIGHT_SKIP_BUILD=1 $(PIP_INSTALL) --quiet --no-build-isolation --no-deps \
		--config-settings editable_mode=compat -e .
	@touch $@

$(EXAMPLE): requirements-example.txt $(DEV)
	$(PIP_INSTALL) -r requirements-example.txt
	@touch $@

$(PEERS): requirements-peers.txt $(EXAMPLE)
	$(PIP_INSTALL) -r requirements-peers.txt
	@touch $@
