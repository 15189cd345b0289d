# The tests of one family's operators, for work on its kernels.
in_ops = $(patsubst %,tests/torch/ops/test_%.py,$(1))
TESTS_OF_graph := $(call in_ops,spmm* spspmm structure messages)
TESTS_OF_segments := $(call in_ops,by_ids grouping scatter segment_products)
TESTS_OF_neighbors := $(call in_ops,neighbors)
TESTS_OF_sampling := tests/torch/sampling
TESTS_OF_jagged := $(call in_ops,jagged* fbgemm_views)
TESTS_OF_tables := $(call in_ops,lookup table_* row_gradients)
TESTS_OF_dense := tests/tensorflow/device/test_kernels_*.py

# Only TensorFlow calls the dense operators.
test-family: $(if $(filter dense,$(FAMILY)),build-tensorflow,build .venv/.group-test)
test-family: ## test one family's operators, as in FAMILY=graph
	$(if $(TESTS_OF_$(FAMILY)),,$(error FAMILY must be one of: \
		$(sort $(patsubst TESTS_OF_%,%,$(filter TESTS_OF_%,$(.VARIABLES))))))
	$(call IN_PARALLEL,$(if $(filter dense,$(FAMILY)),$(TF_PYTHON),$(BIN)/python)) \
		$(TESTS_OF_$(FAMILY)) $(ARGS)

.PHONY: test-family
