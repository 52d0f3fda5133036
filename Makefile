# `make` only builds. Every other target first installs what it needs (tools/setup.sh).
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=
ARGS ?=

export PATH := $(PATH):$(CURDIR)/.venv/bin
PYTHON := .venv/bin/python

# $(call build,FOLDER,CMAKE OPTIONS,TARGETS)
define build
cmake -B $(1) $$([ ! -f $(1)/CMakeCache.txt ] && command -v ninja >/dev/null && echo -G Ninja) --log-level=WARNING $(2) $(CMAKE_FLAGS)
cmake --build $(1) -j $(JOBS) $(if $(3),--target $(3))
endef

.PHONY: all test clean

all:
	$(call build,build)

test:
	@tools/setup.sh demo test
	$(call build,build,-DMODELC_TESTS=ON)
	ctest --test-dir build -j $(JOBS) --output-on-failure
	$(PYTHON) -m pytest -q -n $(JOBS) $(ARGS)

clean:
	rm -rf build build-*
