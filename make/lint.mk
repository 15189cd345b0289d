CXX_FILES = $(shell find include src plugins frontends tests examples benchmarks \
	-name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu*')

# Only under this name does clang follow the paths of the sources that a unity file includes.
LINT_BUILD := build/lint/UnifiedSource

lint: .venv/.group-lint .venv/.group-test .venv/.group-build .venv-tf/.group-tensorflow ## check format, lint rules and types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@echo clang-format; $(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/cmake --preset test -B $(LINT_BUILD) --log-level=WARNING -DSPARSEL_TENSORFLOW=$(TF_PYTHON) \
		-DSPARSEL_UNITY=ON -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
	$(BIN)/run-clang-tidy.py -quiet -p $(LINT_BUILD) \
		-source-filter '$(CURDIR)/((src|frontends|tests|examples)/.*|.*/Unity/.*)'

format: .venv/.group-lint ## format all code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@echo clang-format; $(BIN)/clang-format -i $(CXX_FILES)

pre-commit: .venv/.group-lint ## format and lint each commit
	$(BIN)/pre-commit install

.PHONY: lint format pre-commit
