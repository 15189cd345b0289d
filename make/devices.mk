ON_DEVICE := $(BIN)/python -m pytest -p tests.torch.devices.simulated tests/torch/ops

# The second name adds nothing to the slow cases that try every width.
test-devices: build .venv/.group-test ## run the operators' tests on simulated npu and flagos devices
	SPARSEL_TEST_DEVICE=npu $(ON_DEVICE) -k 'not on_the_threads' $(ARGS)
	SPARSEL_TEST_DEVICE=flagos $(ON_DEVICE) -k 'not on_the_threads and not every_width' $(ARGS)

test-one-kernel: build .venv/.group-test ## run them on a back end that has a single kernel
	$(BIN)/cmake --build --preset release --target one_kernel
	$(BIN)/python -m pytest -p tests.torch.devices.one_kernel tests/torch/ops $(ARGS)

.PHONY: test-devices test-one-kernel
