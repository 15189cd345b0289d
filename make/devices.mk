ON_DEVICE = $(PYTEST) -p tests.torch.devices.simulated tests/torch/ops

# The portable code has no special widths, and a second name changes only the dispatch.
test-devices: build .venv/.group-test ## run the operators' tests on simulated npu and flagos devices
	SPARSEL_TEST_DEVICE=npu $(ON_DEVICE) -k 'not on_the_threads and not every_width' $(ARGS)
	SPARSEL_TEST_DEVICE=flagos $(ON_DEVICE) -k 'errors or declarations or integration' $(ARGS)

# That kernel is SpMM. Tables and jagged operators never call it, and so run as on `portable`.
test-one-kernel: build .venv/.group-test ## run them on a back end that has a single kernel
	$(BIN)/cmake --build --preset release --target one_kernel
	$(PYTEST) -p tests.torch.devices.one_kernel tests/torch/ops \
		-k 'not (every_width or jagged or test_table or test_lookup or row_gradients)' $(ARGS)

test-portable: build .venv/.group-test ## run them on the portable back end
	SPARSEL_BACKEND=portable $(PYTEST) tests/torch/ops $(ARGS)

OTHER_SETS := from sparsel import _native as n; \
	print(*sorted(set(n.supported_instruction_sets()) - {n.instruction_set()}))

test-instruction-sets: build .venv/.group-test ## run them on the sets that `make test` leaves out
	set -ex; others=$$($(BIN)/python -c '$(OTHER_SETS)'); for isa in $$others; do \
		SPARSEL_ISA=$$isa $(PYTEST) tests/torch/ops -k 'not compil and not opcheck' $(ARGS); done

.PHONY: test-devices test-one-kernel test-portable test-instruction-sets
