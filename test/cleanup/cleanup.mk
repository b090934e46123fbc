.PHONY: bench-cleanup

bench-cleanup: ## Measure cleanup under 5,000 events a second, for a minute
	go test -run='^$$' -bench=SteadyLoad -benchtime=6000x ./test/cleanup
