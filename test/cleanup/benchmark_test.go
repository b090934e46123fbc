package cleanup_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

// BenchmarkSteadyLoad writes 5,000 events of 1 KB a second, one batch to an iteration. Cleanup keeps up if the table
// holds little more than one retention of them.
func BenchmarkSteadyLoad(b *testing.B) {
	const rate, batch, retention = 5000, 50, 5 * time.Second
	env := rig.NewEnvOn(b, rig.StartPostgres(b, rig.PostgresOptions{Durable: true}), rig.SharedKafka(b))
	env.Release = true
	env.StartStreaming("--cleanup-after", retention.String())
	count := func() int { return rig.Value[int](env.DB, "SELECT count(*) FROM outbox") }

	var writes []time.Duration
	for start := time.Now(); b.Loop(); {
		time.Sleep(time.Until(start.Add(time.Duration(len(writes)) * batch * time.Second / rate)))
		began := time.Now()
		env.DB.Exec(`INSERT INTO outbox (aggregatetype, aggregateid, payload)
			SELECT $1, n::text, to_jsonb(repeat('x', 1000)) FROM generate_series(1, $2) AS n`, env.Name, batch)
		writes = append(writes, time.Since(began))
	}
	events := len(writes) * batch
	b.ReportMetric(float64(events)/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(float64(count())/rate, "s-of-rows-left")
	slices.Sort(writes)
	b.ReportMetric(writes[len(writes)*99/100].Seconds()*1000, "p99-write-ms")

	rig.Eventually(b, "the outbox is empty", func() bool { return count() == 0 })
	require.Equal(b, events, env.Kafka.Count(b, env.Topic))
}
