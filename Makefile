PYTHON ?= python3
VENV ?= .venv
# PyTorch brings CUDA libraries of its own, so it never joins the environment that trains.
TEST_VENV ?= $(VENV)-test
BIN := $(TEST_VENV)/bin
PLUGIN := $(abspath $(TEST_VENV))/cuda-plugin

# The newest CUDA that the driver runs; empty without an NVIDIA card.
HAS_CARD := $(shell nvidia-smi -L 2>/dev/null | grep -m1 '^GPU')
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | head -n1 | cut -d. -f1)
CUDA ?= $(if $(HAS_CARD),$(shell [ '$(DRIVER)' -ge 580 ] 2>/dev/null && echo cuda13 || echo cuda))
COMMA := ,

.PHONY: train test lint compile-check accelerator-benchmark

train: $(VENV)/.train
	$(VENV)/bin/python -m jaxrl_book.train --algo c51 --env Pong $(ARGS)

test: $(TEST_VENV)/.test
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)
	$(if $(CUDA),$(BIN)/python -m pytest --accelerator)

lint: $(TEST_VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

compile-check: $(PLUGIN)
	PYTHONPATH=$(PLUGIN) $(BIN)/python -m pytest -n 2 tests/compile_for_h100.py $(ARGS)

accelerator-benchmark: $(TEST_VENV)/.test
	$(BIN)/python -m benchmarks.accelerator $(ARGS)

$(VENV)/bin/python $(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/.train: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -e '.$(if $(CUDA),[$(CUDA)])'
	touch $@

# PyPI's torch shares CUDA 13 with JAX. Beside CUDA 12 it would overwrite JAX's cuDNN.
$(TEST_VENV)/.test: pyproject.toml | $(BIN)/python
	$(if $(filter cuda,$(CUDA)),$(BIN)/python -m pip install torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu)
	$(BIN)/python -m pip install -e '.[test$(if $(CUDA),$(COMMA)$(CUDA))]'
	touch $@

# The compiler alone: none of CUDA's run-time libraries, and out of the tests' sight.
$(PLUGIN): $(TEST_VENV)/.test
	rm -rf $@
	version=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)') && \
	$(BIN)/python -m pip install --no-deps --target $@ \
	    jax-cuda12-plugin==$$version jax-cuda12-pjrt==$$version nvidia-cuda-nvcc-cu12
