.PHONY: soak limits

MODE ?= at-least-once
SEED ?= 1

soak: ## Run 200 faults and 5 million events on three real brokers, with MODE=exactly-once and SEED=2 if you like
	go test -count=1 -v -timeout=60m -tags=full -run='^TestFullOnThreeBrokers$$/^$(MODE)$$' ./test/faults \
		-seed=$(SEED) -faults=200 -events=5000000 -rate=10000

limits: ## Time 20 takeovers, and relay a 2 GB transaction and a 4-minute outage, on real Kafka in both modes
	for test in TakesOver HugeTransaction LongBrokerOutage; do \
		RIG_KAFKA=real go test -count=1 -v -timeout=30m -run=$$test ./test/faults -full-size || exit; \
	done
