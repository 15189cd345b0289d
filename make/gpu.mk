test: test-emulator

EMULATED = SPARSEL_BACKEND=gpu-emulator $(PYTEST)
GPU_SUITES := tests/torch/ops tests/torch/gpu
# How torch compiles and checks an operator does not depend on the width of a warp.
ONLY_KERNELS := -k 'not compil and not opcheck and not schemas'

test-emulator: build .venv/.group-test ## run the operators' tests on the GPU kernels, with no card
	@if test -e build/release/frontends/torch/libsparsel_torch_emulator.so; then set -ex; \
		SPARSEL_EMULATOR_LANES=32 $(EMULATED) $(GPU_SUITES) tests/torch/tables/test_nn.py $(ARGS); \
		SPARSEL_EMULATOR_LANES=64 $(EMULATED) $(GPU_SUITES) $(ONLY_KERNELS) $(ARGS); \
	else \
		echo "SKIPPED: the GPU emulator needs Boost.Context: sudo apt-get install libboost-context-dev"; \
		test -z "$(filter --no-skips,$(ARGS))"; \
	fi

# The rest set up nothing, since machines with a card often have their own torch and no network.
GPU_BUILD := cmake --build build/gpu --parallel $(shell nproc)
GPU_NATIVE := build/gpu/tests/core/gpu/gpu_native
GPU_DEVICE := $(if $(filter musa mp_%,$(SPARSEL_GPU) $(SPARSEL_GPU_ARCH)),musa,cuda)
GPU_PYTHON = PYTHONPATH=$(CURDIR)/python:$(CURDIR)/python/sparsel/_dropin:$$PYTHONPATH \
	SPARSEL_BACKEND=gpu $(PYTHON)

configure-gpu:
	cmake -S . -B build/gpu --log-level=WARNING -DSPARSEL_GPU_TESTS=ON \
		-DSPARSEL_TESTS=$(if $(wildcard $(GOOGLETEST)),ON,OFF)

build-gpu: configure-gpu
	$(GPU_BUILD)
	cmake --install build/gpu --prefix python/sparsel --component libraries

build-gpu-native: configure-gpu
	$(GPU_BUILD) --target gpu_native

test-gpu: build-gpu ## test on a card, with the Python and torch at hand
	SPARSEL_TEST_DEVICE=$(GPU_DEVICE) $(GPU_PYTHON) -m pytest $(GPU_SUITES) $(ARGS)
	SPARSEL_TEST_DEVICE=cpu $(GPU_PYTHON) -m pytest tests/torch/ops $(ARGS)

bench-gpu: build-gpu ## time the kernels on a card, with the Python and torch at hand
	$(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

on-card: ## build, test and time on a card within ten minutes; ARGS=--emulator needs none
	$(GPU_PYTHON) -m benchmarks.card $(ARGS)

test-gpu-native: build-gpu-native ## test on a card, with neither Python nor torch
	$(GPU_NATIVE) --large $(ARGS)
ifeq ($(wildcard $(GOOGLETEST)),)
	@echo "SKIPPED: the CPU's own suite needs GoogleTest: sudo apt-get install googletest"
else
	$(GPU_BUILD) --target core_tests
	ctest --test-dir build/gpu --output-on-failure -R '^core[.]'
endif

.PHONY: test-emulator configure-gpu build-gpu build-gpu-native
.PHONY: on-card test-gpu bench-gpu test-gpu-native
