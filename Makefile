# `make` only builds. Every other target first installs what it needs, with tools/setup.sh. See docs/testing.md.
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=
ARGS ?=
LAYERS ?=
SUITES ?= bookworm trixie

export PATH := $(PATH):$(CURDIR)/.venv/bin
PYTHON := PYTHONPATH=tools .venv/bin/python
CTEST := ctest -j $(JOBS) --output-on-failure --no-tests=error --test-dir
CXX_FILES = $(shell find src include python tests examples -name '*.cpp' -o -name '*.h' -o -name '*.c')
# A new build folder has one translation unit a layer, so that headers are read a dozen times and not hundreds.
NEW_FOLDER := -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 $$(command -v ninja >/dev/null && echo -G Ninja)
CLANG := -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
WITH_PYTHON := -DMODELC_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/.venv/bin/python"
ASAN := -DMODELC_SANITIZE=address,undefined
ARM64_ROOT := $(CURDIR)/build-bundle/root
BUNDLE := --toolchain cmake/aarch64.cmake -DCMAKE_BUILD_TYPE=Release $(WITH_PYTHON) -DMODELC_SELF_CONTAINED=ON \
  -DMODELC_BUNDLE_ROOT="$(ARM64_ROOT)" -DMODELC_RUNTIME_ONLY=OFF

# $(call configure,FOLDER,CMAKE OPTIONS)
configure = @cmake -B $(1) $(if $(wildcard $(1)/CMakeCache.txt),,$(NEW_FOLDER)) --log-level=WARNING $(2) $(CMAKE_FLAGS)
# $(call build,FOLDER,CMAKE OPTIONS,TARGETS)
build = $(call configure,$(1),$(2)) && cmake --build $(1) -j $(JOBS) $(if $(3),--target $(3))

.PHONY: all ready demo test python-test python-bench accuracy bench costs node-tests random-graphs mutations opencl amd-counts
.PHONY: adreno arm-estimate
.PHONY: sanitize tsan aarch64 bundle bundle-test bare-debian fuzz lint format clean
.NOTPARALLEL:

all:
	$(call build,build,,modelc modelc_shared)

ready:
	@tools/setup.sh demo
	$(call build,build,,modelc modelc_shared)

demo: ready
	$(PYTHON) tools/demo.py $(if $(MODELS),--models "$(patsubst ~/%,$(HOME)/%,$(MODELS))") $(ARGS)

test:
	@tools/setup.sh demo test
	$(call build,build,-DMODELC_TESTS=ON)
	$(CTEST) build
	$(PYTHON) -m pytest -q -n $(JOBS) --dist loadfile $(ARGS)

python-test:
	@tools/setup.sh demo test python
	CMAKE_ARGS="$(CMAKE_FLAGS)" tests/python/check_install.sh
	PYTHONPATH="$(CURDIR)/build-python/site" .venv/bin/python -m pytest -q -n $(JOBS) --dist loadfile tests/python $(ARGS)

python-bench:
	@tools/setup.sh demo python
	.venv/bin/python -m pip install -q --disable-pip-version-check --no-deps --upgrade --target build-python/site .
	PYTHONPATH="$(CURDIR)/build-python/site:$(CURDIR)/tools" .venv/bin/python bench/python_overhead.py
	PYTHONPATH="$(CURDIR)/build-python/site:$(CURDIR)/tools" .venv/bin/python bench/live.py $(ARGS)

accuracy: ready
	$(PYTHON) tools/accuracy.py $(ARGS)

bench: ready
	@tools/setup.sh bench
	$(PYTHON) bench/side_by_side.py $(ARGS)

costs: ready
	@tools/setup.sh bench
	$(PYTHON) bench/costs.py $(ARGS)

node-tests: ready
	$(PYTHON) tools/node_tests.py --modelc build/modelc --jobs $(JOBS) $(or $(ARGS),--write-table docs/operators.md)

random-graphs: ready
	$(PYTHON) tools/random_graphs.py --modelc build/modelc --jobs $(JOBS) --count 2000 $(ARGS)

# PoCL would otherwise build each kernel twice, and building is nearly all of these tests' time.
QUICK_POCL := POCL_WORK_GROUP_SPECIALIZATION=0 POCL_WORK_GROUP_METHOD=loops

mutations: ready
	@tools/setup.sh test opencl
	$(QUICK_POCL) $(PYTHON) tools/mutations.py --modelc build/modelc $(ARGS)

opencl: ready
	@tools/setup.sh test opencl
	$(QUICK_POCL) $(PYTHON) -m pytest -q -n $(JOBS) --target opencl \
	  tests/e2e/test_opencl.py tests/e2e/test_warp.py tests/e2e/test_self_check.py tests/e2e/test_gpu_kernels.py \
	  tests/e2e/test_streams.py::test_run_resets_and_idles_each_stream_alone tests/e2e/test_adreno.py $(ARGS)

adreno: ready
	@tools/setup.sh adreno
	$(PYTHON) -m adreno $(ARGS)

arm-estimate: ready
	@tools/setup.sh cross amd
	$(PYTHON) tools/arm_estimate.py $(ARGS)

amd-counts: ready
	@tools/setup.sh amd
	$(PYTHON) tools/amd_counts.py $(ARGS)

sanitize:
	@tools/setup.sh demo test
	$(call build,build-asan,-DCMAKE_BUILD_TYPE=None -DMODELC_TESTS=ON $(ASAN),$(or $(LAYERS:=_test),unit_tests))
	$(CTEST) build-asan $(if $(LAYERS),-R "^($$(echo $(LAYERS) | tr ' ' '|'))$$")

tsan:
	@tools/setup.sh demo test
	$(call build,build-tsan,-DCMAKE_BUILD_TYPE=None -DMODELC_TESTS=ON -DMODELC_SANITIZE=thread,base_test runtime_test)
	$(CTEST) build-tsan -R '^(base|runtime)$$'

aarch64:
	@tools/setup.sh demo cross
	$(call build,build-aarch64,--toolchain cmake/aarch64.cmake -DMODELC_RUNTIME_ONLY=ON)

bundle:
	@tools/setup.sh demo cross bundle
	tools/arm64_root.sh "$(ARM64_ROOT)"
	$(call build,build-bundle,$(BUNDLE))
	rm -rf dist/modelc && cmake --install build-bundle --prefix dist --component python --strip >/dev/null

bundle-test: ready
	tests/bundle/check.sh "$(ARM64_ROOT)"

bare-debian:
	@tools/setup.sh debian
	for suite in $(SUITES); do tools/bare_debian.sh $$suite JOBS=$(JOBS) CMAKE_FLAGS="$(CMAKE_FLAGS)" || exit; done

fuzz:
	@tools/setup.sh demo fuzz
	$(call build,build-fuzz,$(CLANG) -DMODELC_FUZZERS=ON $(ASAN),fuzzers)
	$(PYTHON) tools/fuzz.py --jobs $(JOBS) $(ARGS)

lint:
	@tools/setup.sh demo test python lint
	.venv/bin/ruff format --check --quiet
	.venv/bin/ruff check --quiet
	.venv/bin/mypy
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(call configure,build-lint,$(CLANG) -DMODELC_TESTS=ON -DMODELC_FUZZERS=ON -DMODELC_WERROR=ON $(WITH_PYTHON))
	run-clang-tidy -p build-lint -j $(JOBS) -quiet -extra-arg=-fno-caret-diagnostics '^(?!.*nanobind)'

format:
	@tools/setup.sh lint
	.venv/bin/ruff format --quiet
	@clang-format -i $(CXX_FILES)

clean:
	rm -rf build build-* dist
