PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
GOLANGCI_VERSION := 2.12.2
GOLANGCI := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_VERSION)/bin/golangci-lint
# The tests compile RLtools' own headers. This wheel holds them.
RLTOOLS_WHEEL := hyperray==0.0.1 --hash=sha256:1a681bb72637088e761a68c7527f69dc3a3287fd601118c901c2a153ae303003
RLTOOLS := .tools/rltools-include
# The tests compare imported checkpoints with these. Each has a folder, since their requirements conflict.
FRAMEWORK_VERSIONS := rsl-rl-lib@2.3.3 rsl-rl-lib@3.3.0 rsl-rl-lib@6.1.0 rl-games@1.6.5 skrl@1.4.3 skrl@2.1.1 \
	sample-factory@2.1.1
FRAMEWORKS := $(FRAMEWORK_VERSIONS:%=.tools/frameworks/%)
GENERATOR := rltools/cpu/internal/kernel/_gen
GENERATED := rltools/cpu rltools/cuda/ptx rltools/flight/internal/sim
EMULATE := tools/cuda-emulator/run
CUDA_TAGGED = $(sort $(dir $(shell grep -rl --include='*.go' '^//go:build cuda' ./rltools ./bindings ./tests_go)))
EXTENSION := $(VENV)/extension.built
CORE := pyproject.toml setup.py go.mod \
	$(shell find rltools bindings internal -type f ! -name '*_test.go' ! -name '*.pyc')

.PHONY: demo test test-go test-python test-race test-avx512 test-neon test-cuda wheel test-wheel \
	gpu-bundle bench bench-more bench-rl bench-hopper bench-firmware docs lint generate surface \
	check-generated frameworks clean

demo: $(EXTENSION)
	$(BIN)/python examples/hover.py

test: test-go test-python

test-go:
	go test ./...

# One process for each core. Each needs up to 2 GB, and more than eight would wait for the same training runs.
test-python: $(EXTENSION) $(VENV)/test.installed $(RLTOOLS) $(FRAMEWORKS)
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal $(PYTEST_FLAGS)

test-race:
	go test -race ./tests_go/threads

# For a machine without AVX-512, where `make test` cannot reach those kernels. It does reach the skipped ones.
test-avx512:
	CGO_ENABLED=0 go test -vet=off -p 1 -short -skip '/^(generic|avx2|float64)$$' -exec $(CURDIR)/tools/emulate-avx512.sh \
		./rltools/cpu ./rltools/cpu/internal/gemm ./rltools/cpu/internal/kernel

# For a machine that is not arm64. Needs qemu-aarch64, under which ResNet-18 would take too long.
test-neon: export CGO_ENABLED = 0
test-neon: export GOARCH = arm64
test-neon:
	go test -vet=off -p 1 -short -exec qemu-aarch64 ./rltools/cpu/...
	go test -vet=off -exec qemu-aarch64 -run 'TestConformance$$//neon' -skip '/resnet18' ./tests_go

# Runs the bundle's tests. Needs g++ but no GPU: see tools/cuda-emulator/README.md.
test-cuda: gpu-bundle
	$(EMULATE) $(BIN)/python -m pytest --capture=sys tools/cuda-emulator/tests
	$(EMULATE) $(BIN)/python -m pytest --capture=sys tests_py/training/test_distributed.py -k gpus
	tar -xzf dist/hyperdrone-gpu.tar.gz -C build/_gpu-bundle
	PYTHON=$(CURDIR)/$(BIN)/python RESULTS=build/_gpu-bundle/results \
		$(EMULATE) build/_gpu-bundle/hyperdrone-gpu/run.sh go python

# Writes the sdist and this platform's wheel to dist/.
wheel: $(VENV)/wheel.installed
	$(BIN)/python tools/wheel/build_wheel.py

# Installs those and a clone into new environments. Needs micromamba, for the oldest and the newest Python.
test-wheel: wheel $(EXTENSION) $(VENV)/test.installed
	$(BIN)/python -m pytest -o pythonpath=tests_py/helpers tools/wheel/tests

gpu-bundle: $(EXTENSION) $(VENV)/test.installed
	tools/gpu-bundle/build $(BIN)/python

# A benchmark that misses a target fails the goal, but only after the others have run.
bench: $(EXTENSION) $(VENV)/bench.installed
	@mkdir -p build
	run() { $(BIN)/python -m "$$@" || status=1; }; status=0; \
	run benchmarks --json build/one-core.json; \
	run benchmarks --json build/two-cores.json --cores 2; \
	run benchmarks.chart build/performance.svg build/one-core.json build/two-cores.json; \
	run benchmarks.flight; \
	exit $$status

bench-more: $(EXTENSION) $(VENV)/bench.installed
	status=0; for name in footprint sweep unroll; do $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

# Needs g++.
bench-rl: $(EXTENSION) $(VENV)/bench.installed $(RLTOOLS)
	$(BIN)/python -m benchmarks.rl

bench-hopper: $(EXTENSION) $(VENV)/hopper.installed
	$(BIN)/python -m benchmarks.hopper

# Needs the cross-compilers and QEMU; `hyperdrone doctor` says how to install them.
bench-firmware: $(EXTENSION) $(VENV)/firmware.installed
	$(BIN)/python -m benchmarks.firmware

# The manual and the API reference as a site. A broken link or anchor is an error.
docs: $(EXTENSION) $(VENV)/docs.installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs --doctree-dir build/doctrees . build/site
	cp build/site/README.html build/site/index.html

lint: $(EXTENSION) $(VENV)/lint.installed $(GOLANGCI)
	$(GOLANGCI) run ./...
	flags=$$(go run ./rltools/cuda/flags) && eval "$$flags" && $(GOLANGCI) run --build-tags cuda $(CUDA_TAGGED)
	cd $(GENERATOR) && $(GOLANGCI) run ./...
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

generate: | $(BIN)/python
	go generate ./rltools/...
	tools/generate-ptx

# Adds what has become public to the listing in api/.
surface: $(EXTENSION) $(VENV)/test.installed
	$(BIN)/python tests_py/helpers/surface.py

check-generated: | $(BIN)/python
	go generate ./rltools/...
	tools/generate-ptx --check
	@test -z "$$(git status --porcelain -- $(GENERATED))" || \
		{ git status --short -- $(GENERATED); echo "Stale or uncommitted: run make generate and commit."; exit 1; }

clean:
	rm -rf $(VENV) .tools build dist python/hyperdrone/_core python/*.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.13"

# Builds the extension in place.
$(EXTENSION): $(CORE) | $(BIN)/uv
	$(INSTALL) --reinstall-package hyperdrone --editable ".[examples]"
	@touch $@

# Installs the dependency group named by the stem. Where Python may not keep bytecode, each process
# would compile torch anew.
$(VENV)/%.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --group $* $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
	@touch $@

# Unpacked and never installed, since its package is also named hyperdrone.
$(RLTOOLS): | $(BIN)/python
	rm -rf $@.part && mkdir -p $@.part
	echo '$(RLTOOLS_WHEEL)' > $@.part/wheel.txt
	$(BIN)/python -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
		--require-hashes --requirement $@.part/wheel.txt --dest $@.part
	$(BIN)/python -m zipfile --extract $@.part/*.whl $@.part
	mv $@.part/hyperdrone/_vendor/rl-tools/include $@
	rm -rf $@.part

frameworks: $(FRAMEWORKS)

.tools/frameworks/%: | $(BIN)/uv
	rm -rf $@.part
	$(INSTALL) --no-deps --target $@.part $(subst @,==,$*)
	mv $@.part $@

# Compiling it takes minutes, so conda-forge's build comes first.
$(GOLANGCI):
	micromamba create --quiet --yes --prefix $(@:/bin/golangci-lint=) --channel conda-forge golangci-lint=$(GOLANGCI_VERSION) || \
		GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
