# `make test KERAS=3.15` tests against that Keras release, in an environment of its own.
PYTHON ?= python3
VENV ?= .venv$(if $(KERAS),-keras-$(KERAS))
BIN := $(VENV)/bin
PIN := $(if $(KERAS),"keras==$(KERAS).*")
TESTS ?= tests
PYTEST := -m pytest --numprocesses=2 --dist=loadfile
HUB_TESTS = $$(grep -rl --include='test_*.py' mark.hub tests)
# These share no trained model, and start few processes.
QUICK_TESTS := -m "not hub and not slow" tests/test_architecture.py tests/dropout tests/recipe tests/settings \
	tests/utils tests/layers tests/patching/test_architectures.py tests/data tests/decoding \
	tests/evaluation tests/training/test_schedule.py \
	tests/models/test_correctness.py tests/models/test_dropout_sites.py \
	--ignore=tests/layers/test_jax.py --ignore=tests/layers/test_stand_in.py \
	--ignore=tests/data/test_translation.py
# uv takes a third of pip's time, but does not read pip's settings, such as a private index.
INSTALLER ?= uv
INSTALL_uv = $(BIN)/uv pip install --quiet --compile-bytecode --python $(1)/bin/python
INSTALL_pip = $(1)/bin/python -m pip install --quiet --disable-pip-version-check
install = $(call INSTALL_$(INSTALLER),$(1))

# The tests start dozens of processes, each of which would compile TensorFlow's Python again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-main test-hub test-quick test-slow test-lowest lint

demo: $(VENV)/installed
	$(BIN)/keras-unidrop demo

# The two environments' tests run side by side, so neither waits for the other to install.
test: $(VENV)/installed-dev .venv-serving/installed
	$(MAKE) --jobs=2 test-main test-hub

test-main:
	$(BIN)/python $(PYTEST) -m "not hub and not slow" $(TESTS)

test-hub: .venv-hub/installed
	.venv-hub/bin/python -m pytest -q -m "hub and not slow" $(HUB_TESTS)

test-slow: $(VENV)/installed-dev .venv-hub/installed
	$(BIN)/python $(PYTEST) -m "slow and not hub" $(TESTS)
	.venv-hub/bin/python -m pytest -q -m "slow and hub" $(HUB_TESTS)

test-quick: $(VENV)/installed-dev
	$(BIN)/python $(PYTEST) $(QUICK_TESTS)

# Every direct dependency at its lower bound. Some of those releases need PYTHON=python3.11.
test-lowest: .venv-lowest/installed
	.venv-lowest/bin/python $(PYTEST) $(QUICK_TESTS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(call INSTALL_pip,$(VENV)) uv

$(VENV)/installed: setup.cfg | $(BIN)/uv
	$(call install,$(VENV)) --editable . $(PIN)
	touch $@

$(VENV)/installed-dev: setup.cfg | $(BIN)/uv
	$(call install,$(VENV)) --editable ".[dev]" $(PIN)
	touch $@ $(VENV)/installed

.venv-lowest/installed: setup.cfg | $(BIN)/uv
	$(PYTHON) -m venv --clear --without-pip .venv-lowest
	$(filter-out --compile-bytecode,$(call INSTALL_uv,.venv-lowest)) --resolution lowest-direct \
		--editable ".[test,ctranslate2,tensorboard]"
	touch $@

# What TF Serving 2.20 is built on, without this package. The tests load exports there.
.venv-serving/installed: | $(BIN)/uv
	$(PYTHON) -m venv .venv-serving
	$(filter-out --compile-bytecode,$(call install,.venv-serving)) tensorflow==2.20.0 tensorflow-text==2.20.1
	touch $@

# keras-hub needs an older Keras than the newest. PyTorch is here for the test of that backend,
# and comes by pip, whose settings may name a build without the gigabytes of CUDA.
.venv-hub/installed: setup.cfg | $(BIN)/uv
	$(PYTHON) -m venv .venv-hub
	$(filter-out --compile-bytecode,$(call install,.venv-hub)) --editable ".[dev,keras-hub]"
	$(call INSTALL_pip,.venv-hub) --no-compile torch==2.13.0
	touch $@
