.PHONY: soak

MODE ?= at-least-once
SEED ?= 1

soak: ## Run 200 faults and 5 million events on three real brokers, with MODE=exactly-once and SEED=2 if you like
	go test -count=1 -v -timeout=60m -tags=full -run='^TestFullRandomFaults$$/^$(MODE)$$' ./test/faults \
		-seed=$(SEED) -faults=200 -events=5000000 -rate=10000
