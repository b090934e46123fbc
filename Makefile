# The tests build the relay themselves, out of sight of Go's result cache, so -count=1 is needed.
# They mostly wait for servers, so more of them run at once than there are cores.
GO_TEST = go test -count=1 -timeout=15m -parallel=4 $(TESTFLAGS)

LINT_VERSION = v2.15.0
TOOLS = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cdc-relay/bin
LINT = $(TOOLS)/golangci-lint-$(LINT_VERSION)

.PHONY: build demo test test-full test-all lint help

build: ## Build bin/cdc-relay
	CGO_ENABLED=0 go build -trimpath -o bin/cdc-relay ./cmd/cdc-relay

demo: ## Watch events flow through throwaway servers, until Ctrl-C or for DURATION=30s
	@go build -o bin/demo ./test/demo
	@exec bin/demo $(if $(DURATION),-duration $(DURATION))

test: ## Run the unit and end-to-end tests, without Java
	$(GO_TEST) ./...

test-full: ## Run only what test-all adds to test
	$(GO_TEST) -tags=full -run='^TestFull' ./test/...
	RIG_KAFKA=real RIG_POSTGRES=14 $(GO_TEST) ./test/e2e
	RIG_KAFKA=real RIG_POSTGRES=18 $(GO_TEST) ./test/e2e

test-all: test ## Also test on real Kafka, on PostgreSQL 14 and 18, and against Debezium, Prometheus and Chromium
	$(MAKE) test-full

lint: $(LINT) ## Run golangci-lint and go vet on all code
	$(LINT) run ./...
	go vet -tags=full ./...

$(LINT):
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	cp $(TOOLS)/golangci-lint $@

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include $(wildcard test/*/*.mk deploy/*.mk)
