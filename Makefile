# Each target sets up what it needs in a private environment, from the pins in requirements/.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv
UV_VERSION := 0.14.0
GROUPS := test lint bench spark
# Spark is a large download, and no use without Java.
SPARK := $(if $(shell java -version >/dev/null 2>&1 && echo yes),$(VENV)/.has-spark)

.PHONY: demo test test-uncompiled lint format bench proto check-proto check-install pins
.SECONDARY:

demo: $(VENV)/.has-base
	$(BIN)/livefit demo

test: $(VENV)/.has-test $(SPARK)
	$(BIN)/pytest -n logical --maxprocesses 4 --dist loadgroup $(ARGS)

# As Python, the kernels check every index. Only tests with small inputs are quick enough for that.
UNCOMPILED := reference properties rules shapes trace

test-uncompiled: $(VENV)/.has-test
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q -n logical --maxprocesses 4 -k "not sync and not asyncio" \
		$(UNCOMPILED:%=tests/core/test_%.py) $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy tests/typed_usage.py
	$(BIN)/lint-imports --no-logo
	$(BIN)/buf lint proto

format: $(VENV)/.has-lint
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(VENV)/.has-bench $(SPARK)
	$(BIN)/pytest benchmarks -q --benchmark-min-rounds=9 --benchmark-columns=median,iqr,rounds $(ARGS)

generate = PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iproto \
	--python_out=$(1) --grpc_python_out=$(1) --mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1) \
	livefit/v1/livefit.proto

proto: $(VENV)/.has-lint
	$(call generate,.)

check-proto: $(VENV)/.has-lint
	rm -rf build/proto && mkdir -p build/proto
	$(call generate,build/proto)
	@diff -r -x __init__.py -x __pycache__ build/proto/livefit/v1 livefit/v1 \
		|| { echo "The generated code is stale: run 'make proto'."; exit 1; }

# A wheel and a git URL must each give a working product, away from this checkout.
check-install: $(UV)
	rm -rf build/wheel && $(UV) build -q --wheel --python $(BIN)/python -o build/wheel
	for source in "$(CURDIR)"/build/wheel/*.whl "git+file://$(CURDIR)"; do \
		home=$$(mktemp -d) && $(UV) venv -q --python $(BIN)/python "$$home" \
		&& $(UV) pip install -q --python "$$home" -c requirements/base.txt "$$source" \
		&& (cd "$$home" && bin/livefit demo --pause 0 --seconds 0 | grep 'R-squared: 0.9353') \
		&& rm -rf "$$home" || exit; \
	done

compile = $(UV) pip compile pyproject.toml -q --universal --python-version 3.11 --no-header --no-annotate

# Pass ARGS=--upgrade for newer versions. The other lists are cut from all.txt, so that they agree.
pins: $(UV)
	$(compile) $(GROUPS:%=--group %) -o requirements/all.txt $(ARGS)
	$(compile) -c requirements/all.txt -o requirements/base.txt
	for group in $(GROUPS); do \
		$(compile) -c requirements/all.txt --group $$group -o requirements/$$group.txt || exit; \
	done

$(UV):
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "livefit needs Python 3.11+")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q uv==$(UV_VERSION)

$(VENV)/.has-%: requirements/%.txt pyproject.toml | $(UV)
	$(UV) pip install -q --python $(BIN)/python -r $< -e .
	touch $@
