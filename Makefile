CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weir

GOLANGCI_VERSION := v2.13.2
RUFF_VERSION := 0.17.5
MYPY_VERSION := 2.4.1

GO_TOOLS := $(CACHE)/golangci-lint-$(GOLANGCI_VERSION)
PYTHON_TOOLS := $(CACHE)/ruff-$(RUFF_VERSION)-mypy-$(MYPY_VERSION)
PYTHON_FILES := $(shell find . -name '*.py' -not -path './.*')

.PHONY: build test lint interop bench

build:
	CGO_ENABLED=0 go build -o bin/weir ./cmd/weir

test:
	go test ./...

# Besides Go and Python, this needs ShellCheck, Maven and a JDK.
lint: $(GO_TOOLS)/golangci-lint $(PYTHON_TOOLS)/bin/mypy
	go vet -tags interop ./...
	$(GO_TOOLS)/golangci-lint run --build-tags interop
	$(PYTHON_TOOLS)/bin/ruff check --no-cache $(PYTHON_FILES)
	$(PYTHON_TOOLS)/bin/ruff format --no-cache --diff $(PYTHON_FILES)
	$(PYTHON_TOOLS)/bin/mypy --cache-dir $(PYTHON_TOOLS)/cache --strict --ignore-missing-imports $(PYTHON_FILES)
	shellcheck .ci/run
	mvn --batch-mode --quiet --file bench/launch/flinkdriver compiler:compile checkstyle:check

# The tests install the Python client. Most of their time is waiting, so more run at once than there are cores.
interop:
	go test -tags interop -count 1 -parallel 6 ./interop

# For example: make bench ARGS='--only weir broker'
bench:
	go run ./bench $(ARGS)

$(GO_TOOLS)/golangci-lint:
	GOBIN=$(GO_TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(PYTHON_TOOLS)/bin/mypy:
	python3 -m venv $(PYTHON_TOOLS)
	$(PYTHON_TOOLS)/bin/pip install --quiet ruff==$(RUFF_VERSION) mypy==$(MYPY_VERSION)
