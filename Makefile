PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
GENERATOR := rltools/cpu/internal/kernel/_gen
CORE := pyproject.toml setup.py go.mod \
	$(shell find rltools bindings -type f ! -name '*_test.go' ! -name '*.pyc')

.PHONY: demo test test-avx512 bench bench-firmware lint generate check-generated clean

demo: $(VENV)/examples.installed
	$(BIN)/python examples/pendulum_sac.py

test: $(VENV)/test.installed
	go test ./...
	$(BIN)/python -m pytest

# For a machine without AVX-512, where `make test` cannot reach those kernels.
test-avx512:
	CGO_ENABLED=0 go test -p 1 -short -exec $(CURDIR)/tools/emulate-avx512.sh ./rltools/cpu/...

bench: $(VENV)/bench.installed
	$(BIN)/python -m benchmarks

# Needs the cross-compilers and QEMU; `hyperdrone doctor` says how to install them.
bench-firmware: $(VENV)/examples.installed
	$(BIN)/python -m benchmarks.firmware

lint: $(VENV)/lint.installed $(GOLANGCI)
	$(GOLANGCI) run ./...
	cd $(GENERATOR) && $(GOLANGCI) run ./...
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

generate:
	go generate ./rltools/...

check-generated: generate
	@test -z "$$(git status --porcelain -- rltools/cpu)" || \
		{ git status --short -- rltools/cpu; echo "Stale or uncommitted: run make generate and commit."; exit 1; }

clean:
	rm -rf $(VENV) .tools build dist python/hyperdrone/_core python/*.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Builds the extension in place and installs the extra named by the stem.
$(VENV)/%.installed: $(CORE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

$(GOLANGCI):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
