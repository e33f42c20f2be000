# A short front for CMake. `make help` lists the targets.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
CMAKE_FLAGS ?=
TEST_FLAGS ?=
DEVICE ?= cuda
PYTHON ?= python3
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
IN_BUILD = PLEAT="$(abspath $(BUILD))/pleat" PLEAT_LIBRARY="$(abspath $(BUILD))/libpleat.so"
MAKEFLAGS += --no-print-directory

.PHONY: all configure setup demo test test-cluster test-threads test-neon test-torch test-peers lint fuzz bench \
	gpu-kit gpu-check install deb wheel test-wheel dist clean help

all: configure ## Build build/pleat and the libraries; installs nothing
	@$(COMPILE)

configure:
	@scripts/setup.sh --check build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_FLAGS)

setup: ## Install the packages that building and testing need
	@scripts/setup.sh build mpi test

demo: ## Set up, build, and train LeNet-5 on Fashion-MNIST
	@scripts/setup.sh build
	@$(MAKE) all
	@data=$$(scripts/fashion-mnist.sh) && set -x && \
		$(BUILD)/pleat train lenet5 --data "$$data" --out $(BUILD)/fashion-mnist.safetensors --overwrite

test: setup ## Set up, build, and run the tests
	@$(MAKE) all
	@$(COMPILE) --target tests
	@cd $(BUILD) && ctest --output-on-failure --no-tests=error --parallel $(JOBS) $(TEST_FLAGS)

test-cluster: ## As root: run jobs under a private Slurm of two nodes, with pre-emption and requeue
	@scripts/setup.sh build mpi test cluster
	@$(MAKE) all
	@bash tests/cluster/slurm.sh $(BUILD)

test-threads: ## Test what threads may share, under GCC's ThreadSanitizer
	@scripts/setup.sh build test
	@cmake -S . -B $(BUILD)/threads --log-level=WARNING -DCMAKE_C_COMPILER=gcc \
		-DPLEAT_SANITIZE=thread -DPLEAT_SIMD=OFF -DPLEAT_MPI=OFF $(CMAKE_FLAGS)
	@cmake --build $(BUILD)/threads --parallel $(JOBS) --target test_threads
	@cd $(BUILD)/threads && ctest --output-on-failure --no-tests=error -R threads

test-neon: ## Cross-compile the Arm kernels, and test them under QEMU
	@scripts/setup.sh build neon
	@cmake -S . -B $(BUILD)/neon --log-level=WARNING -DPLEAT_TRAINER=OFF \
		-DCMAKE_TOOLCHAIN_FILE="$(CURDIR)/cmake/aarch64.cmake" $(CMAKE_FLAGS)
	@cmake --build $(BUILD)/neon --parallel $(JOBS) --target check_random_convs
	OMP_WAIT_POLICY=passive qemu-aarch64 -L /usr/aarch64-linux-gnu \
		$(BUILD)/neon/tests/check_random_convs 36 1 neon --multiplies=60000

test-torch: setup ## Install PyTorch outside the system; compare convolutions and training steps
	@$(MAKE) all
	@python=$$(scripts/peers.sh torch) && $(IN_BUILD) "$$python" -m pytest tests/peers/test_torch.py $(wildcard tests/python/torch)

test-peers: setup ## The same for every model, and with ONNX Runtime, timm, SciPy and others
	@$(MAKE) all
	@python=$$(scripts/peers.sh python) && PLEAT="$(abspath $(BUILD))/pleat" "$$python" -m pytest tests/peers

lint: ## Check formatting, layering, clang-tidy, ruff and mypy
	@scripts/setup.sh build mpi test lint
	@$(MAKE) configure
	@scripts/lint.sh $(BUILD)

fuzz: ## Fuzz each parser for CPU_SECONDS (600) with Clang; ONLY=csv, onnx... picks some
	@scripts/setup.sh build fuzz
	@CC=clang cmake -S fuzz -B $(BUILD)/fuzz --log-level=WARNING
	@cmake --build $(BUILD)/fuzz --parallel $(JOBS)
	@fuzz/run.sh $(BUILD)/fuzz $(or $(CPU_SECONDS),600) $(JOBS) $(ONLY)

bench: ## Run pleat beside PyTorch, oneDNN and FFTW; ONLY=lenet, conv, sweep... picks parts
	@scripts/setup.sh build mpi bench
	@$(MAKE) all
	@python=$$(scripts/peers.sh python) && "$$python" bench/run.py --build $(BUILD) $(ONLY)

gpu-kit: ## Make build/gpu-kit, a folder that checks a GPU on a machine with nothing installed
	@scripts/setup.sh build test
	@$(MAKE) configure
	@$(COMPILE) --target gpu-kit

gpu-check: gpu-kit ## Run that kit here on DEVICE, beside PYTHON's PyTorch; ONLY=ops... picks parts
	@cd $(BUILD) && PYTHON="$(PYTHON)" gpu-kit/check $(DEVICE) $(ONLY)

install: all ## Install the CLI, libraries, headers and docs under PREFIX
	@cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"
	@if [ "$(DESTDIR)$(PREFIX)" = /usr/local ] && [ "$$(id -u)" = 0 ]; then ldconfig || true; fi

deb: ## Set up, build, and make a Debian package in build/
	@scripts/setup.sh build deb
	@$(MAKE) all
	@cd $(BUILD) && cpack

wheel: ## Make the Python package, with the libraries that it needs, in build/dist/
	@scripts/setup.sh build python
	@scripts/wheel.sh $(BUILD)

test-wheel: ## Make it, and try it and a git URL of the last commit in fresh environments
	@scripts/setup.sh ci
	@$(MAKE) wheel
	@tests/release/wheel.sh $(BUILD)

dist: configure ## Make a source archive in build/
	@cd $(BUILD) && cpack --config CPackSourceConfig.cmake

clean: ## Remove the build folder
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14
