# Every target sets up what it needs in .venv. Another interpreter: make test PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin

# With an NVIDIA GPU, lab and bench also install CUDA. GPU=0 leaves that out.
GPU ?= $(shell nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU' && echo 1)
CUDA := $(if $(filter 1,$(GPU)),.venv/.has-gpu)
STAND_IN := $(CURDIR)/.venv/stand-in
ON_STAND_IN := PYTHONPATH="$(STAND_IN)" TF_PLUGGABLE_DEVICE_LIBRARY_PATH="$(STAND_IN)/libstand_in.so"
# Two processes test at once, so each gets one thread for its arithmetic.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/python -m pytest -n 2
# Collecting the other files would take longer than many of these tests do.
GPU_TESTS = $(shell grep -rl --include='*.py' mark.gpu tests)
APART := --ignore tests/notebooks --ignore tests/rehearsal

.PHONY: lab doctor wheel test test-slow test-servers test-notebooks test-frameworks test-gpu test-rehearsal test-colab lint bench targets fuzz notebooks samples published

lab: .venv/.has-test $(CUDA)  # Options for JupyterLab: make lab ARGS="--no-browser"
	$(BIN)/tfrkit lab $(ARGS)

doctor: .venv/.has-test
	$(BIN)/tfrkit doctor

wheel: | $(BIN)/pip
	rm -f dist/tfrkit-*.whl
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	@ls dist/tfrkit-*.whl

test: .venv/.has-test
	$(PYTEST) --dist loadfile $(APART) -m "not slow" $(ARGS)

test-slow: .venv/.has-test
	$(PYTEST) --dist worksteal $(APART) -m slow $(ARGS)

# The part of test-slow that needs TFRKIT_TEST_SERVICE=1.
test-servers: .venv/.has-test
	$(PYTEST) --dist loadfile tests/load/readers/test_service.py tests/load/loader/test_distribution.py \
		-k "test_service or worker_processes" $(ARGS)

test-notebooks: .venv/.has-test
	$(PYTEST) --dist worksteal tests/notebooks $(ARGS)

# Kept out of .venv itself, where TensorFlow would import JAX and start more slowly.
test-frameworks: .venv/.has-test .venv/.has-tfds .venv/frameworks/.ready
	$(BIN)/python -m pytest tests/project/test_tfds.py
	PYTHONPATH="$(CURDIR)/.venv/frameworks" $(BIN)/python -m pytest tests/project/test_docs.py -k frameworks

.venv/frameworks/.ready: | $(BIN)/pip
	$(BIN)/python -m pip install --upgrade --target .venv/frameworks torch==2.13.0 jax
	@touch $@

test-gpu: .venv/.has-stand-in
	$(ON_STAND_IN) TFRKIT_TEST_CPUS=1 $(PYTEST) --dist worksteal -m gpu $(GPU_TESTS) $(ARGS)
	$(ON_STAND_IN) TFRKIT_TEST_CPUS=2 $(PYTEST) --dist worksteal -m gpu $(GPU_TESTS) $(ARGS)

test-rehearsal: .venv/.has-test
	$(PYTEST) --dist worksteal tests/rehearsal $(ARGS)

test-colab: wheel
	scripts/test_on_colab_versions.sh $(PYTHON) dist/tfrkit-*.whl .venv/colab $(ARGS)

lint: .venv/.has-test .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.has-test $(CUDA)
	$(BIN)/tfrkit bench --out results $(ARGS)

# The project's own benchmarks: make targets ARGS="indexed redraws"
targets: .venv/.has-test $(if $(filter peers photos,$(ARGS)),.venv/peers/.ready) $(if $(filter photos,$(ARGS)),.venv/ffcv/.ready) $(if $(filter diagnosis,$(ARGS)),.venv/.has-tfds)
	$(BIN)/python scripts/benchmarks $(or $(ARGS),--help)

fuzz: .venv/.has-test
	$(BIN)/python scripts/fuzz.py $(ARGS)

# Other libraries get an environment of their own: one cannot share a process with TensorFlow.
.venv/peers/.ready: | $(BIN)/pip
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/python -m pip install tfrecord torch==2.13.0 grain array-record nvidia-dali-cuda120 pillow
	@touch $@

# FFCV needs NumPy 1, and is compiled: apt install g++ libopencv-dev libturbojpeg0-dev pkg-config
.venv/ffcv/.ready: | $(BIN)/pip
	$(PYTHON) -m venv .venv/ffcv
	.venv/ffcv/bin/python -m pip install "numpy<2" numba torch==2.13.0 "opencv-python-headless<4.11" \
		terminaltables pytorch_pfn_extras fastargs assertpy tqdm psutil pandas pillow tfrecord setuptools wheel
	.venv/ffcv/bin/python -m pip install --no-deps --no-build-isolation ffcv==1.0.2
	@touch $@

notebooks: .venv/.has-test
	$(BIN)/python scripts/run_notebooks.py $(ARGS)

samples: .venv/.has-samples
	$(BIN)/python scripts/build_samples.py

# After `git add` of a changed lesson or sample, or of a new page.
published: .venv/.has-test
	$(BIN)/python scripts/publish.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tfrkit needs Python 3.11 to 3.13. Name one: make lab PYTHON=python3.12")'
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 14) or print("TensorFlow may not install on this Python. If it fails, remove .venv and name one from 3.11 to 3.13: make lab PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.has-gpu: .venv/.has-test
	@echo "Found an NVIDIA GPU. Installing CUDA's libraries into .venv: about 3.5 GB to download and 5 GB on disk, once."
	@echo "To go without, press Ctrl-C and add GPU=0 to the command."
	$(BIN)/python -m pip install --editable ".[gpu]"
	@touch $@
	-$(BIN)/tfrkit doctor

.venv/.has-stand-in: .venv/.has-test $(wildcard tests/gpu_stand_in/*)
	tests/gpu_stand_in/build $(BIN)/python "$(STAND_IN)"
	@touch $@

.venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable ".[$*]"
	@touch $@
