# triton-ascend installs as `triton`, as torch's own does. So it lives in a folder that hides that.
ASCEND := .venv-ascend
LAUNCHES := $(CURDIR)/build/triton/launches.jsonl
TRITON_PYTEST := SPARSEL_TEST_LAUNCHES=$(LAUNCHES) $(PYTEST)
ON_ASCEND := PYTHONPATH=$(CURDIR)/$(ASCEND):$$PYTHONPATH
CHIPLESS := $(ON_ASCEND) SPARSEL_BACKEND=triton $(TRITON_PYTEST) \
	-p tests.torch.devices.simulated -p tests.torch.triton.chipless
INTERPRETED := TRITON_INTERPRET=1 $(CHIPLESS)
TRITON_CASES := tests/torch/ops -k 'not (on_the_threads or neighbors or segment_products or row_gradients)'

test-triton: prepare-triton ## test the Triton kernels in every way that needs no chip
	SPARSEL_TEST_DEVICE=npu $(CHIPLESS) tests/torch/triton/test_kernels.py $(ARGS)
	SPARSEL_TEST_DEVICE=npu $(INTERPRETED) tests/torch/triton/test_costs.py -n 0 $(ARGS)
	set -e; for device in npu flagos; do export SPARSEL_TEST_DEVICE=$$device; \
		$(CHIPLESS) $(TRITON_CASES) $(ARGS); \
		SPARSEL_TEST_MOST_STEPS=400 $(INTERPRETED) $(TRITON_CASES) $(ARGS); done
	$(ON_ASCEND) $(TRITON_PYTEST) tests/torch/triton/test_compile.py $(ARGS)
	$(TRITON_PYTEST) tests/torch/triton/test_compile.py $(ARGS)

test-triton-quick: export SPARSEL_TEST_ONE_OF_EACH := 1
test-triton-quick: prepare-triton ## the part of that which CI runs
	SPARSEL_TEST_DEVICE=npu $(CHIPLESS) tests/torch/triton/test_kernels.py $(ARGS)
	SPARSEL_TEST_DEVICE=flagos $(INTERPRETED) tests/torch/triton/test_kernels.py \
		-k 'agrees' $(ARGS)
	SPARSEL_TEST_DEVICE=flagos $(CHIPLESS) tests/torch/ops/test_*errors.py $(ARGS)
	$(ON_ASCEND) $(TRITON_PYTEST) tests/torch/triton/test_compile.py $(ARGS)
	$(TRITON_PYTEST) tests/torch/triton/test_compile.py $(ARGS)

prepare-triton: build .venv/.group-test $(ASCEND)/.installed
	@test -x /usr/lib/llvm-19/bin/mlir-opt -a -x /usr/lib/llvm-19/bin/llc || { \
		echo "This needs MLIR 19: sudo apt-get install mlir-19-tools libmlir-19 llvm-19"; exit 1; }
	@mkdir -p $(dir $(LAUNCHES)) && rm -f $(LAUNCHES)

$(ASCEND)/.installed: pyproject.toml .venv/.pip
	rm -rf $(ASCEND)
	$(PIP_INSTALL) --no-deps --target $(ASCEND) --group ascend
	chmod +x $(ASCEND)/ascendnpuir/bin/*
	@touch $@

.PHONY: test-triton test-triton-quick prepare-triton
