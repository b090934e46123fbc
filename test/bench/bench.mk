.PHONY: bench

bench: ## Measure the relay beside Debezium; BENCH=--help lists the choices
	@go build -o bin/bench ./test/bench
	@exec bin/bench $(BENCH)
