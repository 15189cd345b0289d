# These three set up nothing, since machines with a card often have their own torch and no network.
GPU_PYTHON = PYTHONPATH=$(CURDIR)/python:$(CURDIR)/python/sparsel/_dropin:$$PYTHONPATH \
	SPARSEL_BACKEND=gpu $(PYTHON)

build-gpu:
	SPARSEL_GPU=cuda cmake --preset release -B build/gpu --log-level=WARNING
	cmake --build build/gpu
	cmake --install build/gpu --prefix python/sparsel --component libraries

test-gpu: build-gpu ## test on a CUDA card, with the Python and torch at hand
	SPARSEL_TEST_DEVICE=cuda $(GPU_PYTHON) -m pytest tests/ops tests/gpu $(ARGS)
	SPARSEL_TEST_DEVICE=cpu $(GPU_PYTHON) -m pytest tests/ops $(ARGS)

bench-gpu: build-gpu ## time SpMM against cuSPARSE, with the Python and torch at hand
	$(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

.PHONY: build-gpu test-gpu bench-gpu
