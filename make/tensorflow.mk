# TensorFlow has an environment of its own, as it may crash in a process that has loaded torch's
# triton. The plugin is built in build/release, where it shares the core's objects.
TF_PYTHON := $(CURDIR)/.venv-tf/bin/python
TF_PIP_INSTALL := $(TF_PYTHON) -m pip install --quiet --disable-pip-version-check
ZENTF_ENV := build/envs/zentf

# Every later run of CMake in build/release remembers SPARSEL_TENSORFLOW.
build-tensorflow: .venv/.group-build .venv-tf/.sparsel ## compile sparsel_tensorflow and install it into .venv-tf
	@grep -qs '^SPARSEL_TENSORFLOW.*=$(TF_PYTHON)$$' build/release/CMakeCache.txt || \
		$(BIN)/cmake --preset release --log-level=WARNING -DSPARSEL_TENSORFLOW=$(TF_PYTHON)
	$(BIN)/cmake --build build/release --target sparsel_tensorflow_all
	$(BIN)/cmake --install build/release --prefix frontends/tensorflow/sparsel_tensorflow \
		--component tensorflow

test-tensorflow: build-tensorflow ## test sparsel_tensorflow on the CPU
	$(call tf_pytest,tests/tensorflow/cpu)

test-tensorflow-device: build-tensorflow ## test its device; SPARSEL_BACKEND chooses the runtime
	$(call tf_pytest,tests/tensorflow/device)

# Only what depends on the kernels. test-emulator says so if there is no emulator.
test-tensorflow-emulator: build-tensorflow
	@if test -e build/release/frontends/tensorflow/device/libsparsel_tensorflow_emulator.so; then \
		set -x; SPARSEL_BACKEND=gpu-emulator $(call tf_pytest,$(EMULATED_TF_TESTS)); \
	fi

EMULATED_TF_TESTS := -k "not each_optimizer" \
	$(patsubst %,tests/tensorflow/device/test_%.py,kernels_* sparse* training variables passes_updates)

# `make test` gives ARGS to pytest in .venv. Only its options make sense in both environments.
TF_ARGS = $(if $(filter test-tensorflow%,$(MAKECMDGOALS)),$(ARGS),$(filter --no-skips -x -q -v,$(ARGS)))
tf_pytest = $(call IN_PARALLEL,$(TF_PYTHON)) $(if $(filter tests/%,$(TF_ARGS)),,$(1)) $(TF_ARGS)

test: test-tensorflow test-tensorflow-device test-tensorflow-emulator
bench test-release: build-tensorflow
bench test-release: export SPARSEL_TENSORFLOW_PYTHON := $(TF_PYTHON)

# zentf is for x86-64 only, and needs an older TensorFlow.
ifeq ($(SPARSEL_ZENTF_PYTHON)$(shell uname -m),x86_64)
bench: export SPARSEL_ZENTF_PYTHON := $(CURDIR)/$(ZENTF_ENV)/bin/python
bench: $(ZENTF_ENV)/.group-zentf
endif

.venv-tf/.group-tensorflow $(ZENTF_ENV)/.group-zentf: pyproject.toml
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --group $(@F:.group-%=%)
	@touch $@

# Only the Python sources are linked here. `sparsel` comes too, for `sparsel run`.
.venv-tf/.sparsel: .venv-tf/.group-tensorflow frontends/tensorflow/pyproject.toml
	$(TF_PIP_INSTALL) --no-build-isolation -C wheel.cmake=false -C editable.mode=inplace \
		--editable . --editable frontends/tensorflow
	@touch $@

.PHONY: build-tensorflow test-tensorflow test-tensorflow-device test-tensorflow-emulator
