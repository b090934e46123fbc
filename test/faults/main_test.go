// Package faults breaks the relay and its servers, and compares the database's commits with what Kafka holds.
package faults

import (
	"flag"
	"testing"

	"cdc-relay/test/rig"
)

var (
	seed       = flag.Uint64("seed", 1, "seed of the random faults")
	faultCount = flag.Int("faults", 0, "least number of faults, beyond one of each kind")
	eventCount = flag.Int("events", 0, "least number of events under faults")
	eventRate  = flag.Int("rate", 1000, "events a second under faults")
	fullSize   = flag.Bool("full-size", false, "run the scenarios at the size that the guarantees state")
)

// sized chooses between a scenario's quick size and its full one.
func sized[V any](quick, full V) V {
	if *fullSize {
		return full
	}
	return quick
}

func TestMain(m *testing.M) { rig.Main(m) }

// mode is a delivery guarantee.
type mode string

const (
	atLeastOnce mode = "at-least-once"
	exactlyOnce mode = "exactly-once"
)

var modes = []mode{atLeastOnce, exactlyOnce}

// flags returns the relay's flags for the mode and for a workload, followed by more.
func (m mode) flags(more ...string) []string {
	flags := []string{"--message-prefix=outbox", "--topic={aggregatetype}"}
	if m == exactlyOnce {
		flags = append(flags, "--exactly-once")
	}
	return append(flags, more...)
}

func inBothModes(t *testing.T, test func(*testing.T, mode)) { inModes(t, modes, test) }

func inModes(t *testing.T, modes []mode, test func(*testing.T, mode)) {
	t.Parallel()
	for _, m := range modes {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

func hasRole(relay *rig.Relay, role string) bool {
	value, _ := relay.Metric("cdc_relay_role", `role="`+role+`"`)
	return value == 1
}

func waitRole(relay *rig.Relay, role string) {
	relay.Eventually("the relay is a "+role, func() bool { return hasRole(relay, role) })
}
