# `make test KERAS=3.15` tests against that Keras release, in an environment of its own.
PYTHON ?= python3
VENV ?= .venv$(if $(KERAS),-keras-$(KERAS))
BIN := $(VENV)/bin
PIN := $(if $(KERAS),"keras==$(KERAS).*")
TESTS ?= tests

.PHONY: demo test lint

demo: $(VENV)/installed
	$(BIN)/keras-unidrop demo

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile $(TESTS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable . $(PIN)
	touch $@

$(VENV)/installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]" $(PIN)
	touch $@ $(VENV)/installed
