package recovery

import (
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

func TestParkingTakesLittleMoreMemoryThanPublishing(t *testing.T) {
	t.Parallel()
	peakWith := func(flags ...string) int64 {
		env := rig.NewEnv(t)
		env.Release = true
		relay := env.StartStreaming(flags...)
		defer relay.Stop()
		env.DB.Exec(`
			INSERT INTO outbox (aggregatetype, aggregateid, payload) SELECT $1, n, to_jsonb(repeat('x', 1000)) FROM generate_series(1, 10000) n`, env.Name)
		env.WaitConfirmed()
		return relay.PeakRSS()
	}
	// Publishing may not even fill the buffer, so there is room for that and its garbage.
	require.Less(t, peakWith("--topic", "{type}"), peakWith()+35<<20)
}
