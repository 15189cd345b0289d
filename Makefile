# Each target sets up what it needs in .venv. Pass options with ARGS, as in `make test ARGS=-x`.

PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# Tests run in JOBS processes, whose idle threads must not spin on each other's cores.
JOBS ?= auto
IN_PARALLEL = OMP_WAIT_POLICY=passive $(1) -m pytest -n $(JOBS) --maxprocesses 8 --dist worksteal
PYTEST = $(call IN_PARALLEL,$(BIN)/python)

GOOGLETEST := /usr/src/googletest
ORIGINAL_ENV := build/envs/original

.PHONY: help build build-demo demo test test-core test-python test-roce test-release bench wheels
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' $(MAKEFILE_LIST) | awk -F: '{ printf "make %-24s%s\n", $$1, $$2 }'

build: .venv/.sparsel ## compile the libraries and install the checkout into .venv
	$(BIN)/cmake --preset release --log-level=WARNING
	$(BIN)/cmake --build --preset release
	$(BIN)/cmake --install build/release --prefix python/sparsel --component libraries

# Until there has been a whole build, the demo compiles only what it runs.
# That comes before torch's long download, since it may refuse the compiler.
DEMO_BUILD := $(if $(wildcard python/sparsel/lib/libsparsel_net.so),build,build-demo)
demo: $(DEMO_BUILD) .venv/.group-demo ## train a PyG model with and without sparsel
	$(BIN)/python examples/demo.py $(ARGS)

build-demo: .venv/.sparsel
	$(BIN)/cmake --preset demo --log-level=WARNING
	$(BIN)/cmake --build --preset demo
	$(BIN)/cmake --install build/demo --prefix python/sparsel --component libraries

test: test-core test-python ## run the C++ and Python tests
ifeq ($(wildcard $(GOOGLETEST)),)
	@echo "SKIPPED: the C++ core suite needs GoogleTest: sudo apt-get install googletest"
endif

test-core: .venv/.group-build
ifneq ($(wildcard $(GOOGLETEST)),)
	$(BIN)/cmake --preset test --log-level=WARNING
	$(BIN)/cmake --build --preset test
	$(BIN)/ctest --preset test
endif

# Some of these have deadlines, so a busy machine may want fewer at once.
test-python: JOBS := $(or $(JOBS_WITH_DEADLINES),$(JOBS))
test-python: build .venv/.group-test
	$(PYTEST) $(ARGS)

test-roce: .venv/.group-build ## test the RoCE plugin on Soft-RoCE, in a QEMU guest
	$(BIN)/cmake --preset test --log-level=WARNING
	$(BIN)/cmake --build --preset test --target net_tests
	tests/net/soft_roce.sh build/release

ifndef SPARSEL_ORIGINAL_PYTHON
bench test-release: export SPARSEL_ORIGINAL_PYTHON := $(CURDIR)/$(ORIGINAL_ENV)/bin/python
bench test-release: $(ORIGINAL_ENV)/bin/python
endif

test-release: build .venv/.group-test .venv/.group-wheels ## run the slow checks of installs and of other versions
	$(BIN)/python -m pytest tests/release $(ARGS)

bench: build .venv/.group-bench .venv/.peers ## time sparsel against its peers
	$(BIN)/python -m benchmarks $(ARGS)

wheels: .venv/.group-wheels ## write wheels and source archives to dist/; ARGS=--cuda adds the CUDA kernels
	$(BIN)/python make/wheels.py $(ARGS)

include make/*.mk

.venv/.pip:
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP_INSTALL) 'pip>=25.1'
	@touch $@

.venv/.group-%: pyproject.toml .venv/.pip
	$(PIP_INSTALL) --group $*
	@touch $@

# torch takes minutes to download, which a newcomer should see.
.venv/.group-demo .venv/.group-test: private PIP_INSTALL := $(filter-out --quiet,$(PIP_INSTALL))

.venv/.group-bench .venv/.group-test: .venv/.torchrec
.venv/.torchrec: .venv/.pip
	$(PIP_INSTALL) --no-deps 'torchrec==1.9.*'
	@touch $@

# DGL and the recommenders require much that is not timed, or pin other versions.
.venv/.peers: .venv/.pip Makefile
	$(PIP_INSTALL) --no-deps dgl==1.1.3 deepctr-torch==0.3.0 recbole==1.2.1 torch-rechub==0.9.0 \
		torchfm==0.7.0 thop
	$(PIP_INSTALL) colorama colorlog pandas pyyaml scikit-learn tabulate tensorboard texttable
	@touch $@

# Only the Python sources are linked here. `build` compiles the libraries and puts them in place.
.venv/.sparsel: .venv/.group-build python/sparsel/__init__.py $(wildcard packaging/*/*.toml packaging/*/*/*.py)
	$(PIP_INSTALL) --no-build-isolation -C wheel.cmake=false -C editable.mode=inplace --editable .
	$(PIP_INSTALL) --no-build-isolation --no-deps ./packaging/torch-* ./packaging/pyg-lib
	@touch $@

# The original torch_sparse shares our import name, so it gets an environment of its own.
$(ORIGINAL_ENV)/bin/python:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set \
	SPARSEL_ORIGINAL_PYTHON to a Python that has the original torch_sparse 0.6.18 and PyG."; exit 1; }
	micromamba create --yes --quiet --prefix $(CURDIR)/$(ORIGINAL_ENV) --channel conda-forge \
		python=3.11 'pytorch=2.7.1=cpu_mkl*' pytorch_sparse=0.6.18 pytorch_scatter pyg-lib \
		pytorch_cluster pytorch_geometric scipy pytest pip
