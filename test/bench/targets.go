package main

import "math"

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

// printTargets judges the medians. A target is left out unless all that it compares was measured.
func (l *lab) printTargets() {
	of := func(contender string, m metric) float64 { return median(l.results[contender][m]) }
	ratio := func(a, b string, m metric) float64 { return of(a, m) / of(b, m) }
	row := func(what, target string, value float64, unit string, met bool) {
		if !math.IsNaN(value) {
			l.printRow([]string{what, target + unit, number(value) + unit, verdict(met)})
		}
	}
	atLeast := func(what string, value, limit float64, unit string) {
		row(what, "at least "+number(limit), value, unit, value >= limit)
	}
	atMost := func(what string, value, limit float64, unit string) {
		row(what, "at most "+number(limit), value, unit, value <= limit)
	}
	fastest := discard
	for _, c := range l.added() {
		if c.kind == discardKind && of(c.name, rate) > of(fastest, rate) {
			fastest = c.name
		}
	}
	l.printHeader("Targets", []string{"Measure", "Target", "Measured", "Result"})
	atLeast("Drain rate, against tuned Debezium", ratio(relay, debeziumTuned, rate), 3, "×")
	atLeast("The same with `--debezium`", ratio(relayConnect, debeziumTuned, rate), 3, "×")
	atLeast("Drain rate, against the fastest discarding reader", 100*ratio(relay, fastest, rate), 80, "%")
	atLeast("Drain rate, against `pg_recvlogical`", ratio(relay, recvlogical, rate), 1, "×")
	atLeast("Exactly-once rate, against at-least-once", 100*ratio(relayExactlyOnce, relay, rate), 85, "%")
	atLeast("Tuned Debezium's CPU per event, against the relay's", ratio(debeziumTuned, relay, cpuPerEvent), 8, "×")
	atMost("Peak RSS", of(relay, peakRSS), 64, " MB")
	atLeast("Tuned Debezium's peak RSS, against the relay's", ratio(debeziumTuned, relay, peakRSS), 10, "×")
	atLeast("Small-heap Debezium's peak RSS, against the relay's", ratio(debeziumSmall, relay, peakRSS), 10, "×")
	atLeast("Latency-tuned Debezium's p99, against the relay's", ratio(debeziumLatency, relay, p99Latency), 3, "×")
	atMost("Median latency, above producing directly", of(relay, medianLatency)-of(direct, medianLatency), 1, " ms")
	atLeast("Debezium's time to start, against the relay's", ratio(debeziumTuned, relay, startTime), 20, "×")
	atMost("Idle CPU", of(relay, idleCPU), 0.5, "% of a core")
	// Both allow a tenth for noise.
	atMost(string(tenfoldTime), of(relay, tenfoldTime), 11, "×")
	atMost(string(tenfoldMemory), of(relay, tenfoldMemory), 1.1, "×")
}
