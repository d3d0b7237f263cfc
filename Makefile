# Short names for the usual jobs. CMake does the building.
BUILD ?= build
JOBS ?= $(shell nproc)
NVCC ?= $(firstword $(shell command -v nvcc) $(CUDA_HOME:%=%/bin/nvcc) /usr/local/cuda/bin/nvcc)
VENV = $(BUILD)/venv
C_FILES = $(shell find $(wildcard src tests bench) -name '*.[ch]')
MAKEFLAGS += --no-print-directory
export PIP_DISABLE_PIP_VERSION_CHECK = 1

.PHONY: all demo test unit-test python-test gpu-test thread-test lint bench fuzz install package wheel clean
.NOTPARALLEL:

all: $(BUILD)/CMakeFiles/cmake.check_cache
	cmake --build $(BUILD) -j $(JOBS)

$(BUILD)/CMakeFiles/cmake.check_cache:
	@scripts/need-packages --list compile build speed libraries
	@scripts/need-packages compile build
	@scripts/need-packages speed || echo "Going on without them: kernels will run more slowly." >&2
	@scripts/need-packages libraries || echo "Going on without them: cuBLAS and cuFFT will not run." >&2
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_FLAGS) || { rm -f $@; exit 1; }

$(VENV)/ready: tests/requirements.txt
	@scripts/need-packages test libraries
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

# It succeeds when the bug is shown.
demo: all
	$(NVCC) -g -lineinfo examples/blur.cu -o $(BUILD)/blur
	$(BUILD)/bin/warpcheck $(BUILD)/blur; test $$? -eq 99

unit-test: $(BUILD)/CMakeFiles/cmake.check_cache
	cmake --build $(BUILD) -j $(JOBS) --target unit-tests
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --no-tests=error --timeout 300

test: all $(VENV)/ready unit-test
	WARPCHECK_BUILD=$(abspath $(BUILD)) $(VENV)/bin/pytest -n $(JOBS) $(PYTEST_FLAGS)

$(BUILD)/torch/ready: tests/python/requirements.txt
	@scripts/need-packages test
	python3 -m venv $(BUILD)/torch
	$(BUILD)/torch/bin/pip install --quiet --no-compile --requirement $<
	touch $@

# The tests of PyTorch and Triton, which are a download of several gigabytes.
python-test: all $(BUILD)/torch/ready
	WARPCHECK_BUILD=$(abspath $(BUILD)) $(BUILD)/torch/bin/pytest -o pythonpath=tests/e2e tests/python $(PYTEST_FLAGS)

# The tests of --device gpu, on the real one. It uses this Python, so as to find PyTorch and CuPy.
gpu-test: all
	WARPCHECK_REAL_GPU=1 WARPCHECK_BUILD=$(abspath $(BUILD)) python3 -m pytest tests/e2e/test_gpu.py tests/e2e/test_sampling.py $(PYTEST_FLAGS)
	WARPCHECK_REAL_GPU=1 WARPCHECK_BUILD=$(abspath $(BUILD)) python3 -m pytest -o pythonpath=tests/e2e tests/python \
		-k 'caching_allocator or gpu' $(PYTEST_FLAGS)

# Runs many host threads on a build of ours that has ThreadSanitizer.
thread-test: $(VENV)/ready
	$(MAKE) all BUILD=build-thread CMAKE_FLAGS=-DWARPCHECK_SANITIZE=thread
	WARPCHECK_BUILD=$(abspath build-thread) $(VENV)/bin/pytest -k under_thread_sanitizer

lint: all $(VENV)/ready
	@scripts/need-packages lint
	$(VENV)/bin/pip install --quiet --requirement scripts/linters.txt
	@clang-format-14 --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	scripts/check_layers.py
	scripts/check_cycles.py --build $(BUILD)
	scripts/tidy.py --build $(BUILD) --jobs $(JOBS)

bench: all
	@scripts/need-packages bench
	python3 bench/run.py $(BENCH_FLAGS)

# make fuzz FUZZER=report/json runs tests/fuzz/report/json.c. What it finds lands among its seeds, and so is a test.
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang-19
FUZZ_TARGET = fuzz-$(subst /,-,$(FUZZER))
fuzz:
	cmake -S . -B build-fuzz -G Ninja -DCMAKE_C_COMPILER=$(FUZZ_CC) -DWARPCHECK_FUZZ=ON \
	    -DWARPCHECK_SANITIZE=address,undefined
	cmake --build build-fuzz -j $(JOBS) --target $(FUZZ_TARGET)
	mkdir -p build-fuzz/corpus/$(FUZZER)
	build-fuzz/tests/$(FUZZ_TARGET) -max_total_time=$(FUZZ_SECONDS) -timeout=10 -rss_limit_mb=2048 \
	    -artifact_prefix=tests/fuzz/$(FUZZER)/ build-fuzz/corpus/$(FUZZER) tests/fuzz/$(FUZZER)

install: all
	cmake --install $(BUILD) $(PREFIX:%=--prefix %)

package: all
	@scripts/need-packages package
	cd $(BUILD) && cpack

wheel: all
	@scripts/need-packages wheel
	python3 -m venv $(VENV)
	$(VENV)/bin/pip wheel --quiet --wheel-dir $(BUILD) --config-settings cmake.define.WARPCHECK_BUILD=$(abspath $(BUILD)) .

clean:
	rm -rf $(BUILD)
