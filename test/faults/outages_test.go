package faults

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

const (
	megabyte = 1_000_000
	// kilobytePadding brings an event's payload to at least 1,000 bytes.
	kilobytePadding = 993
)

func TestPostgresShutsDownWhileKafkaIsFrozen(t *testing.T) {
	inBothModes(t, func(t *testing.T, m mode) {
		pg := rig.StartPostgres(t, rig.PostgresOptions{})
		w := newWorkload(t, pg, rig.BorrowKafka(t))
		flags := m.flags("--buffer-size=64KiB")
		leader := w.StartStreaming(flags...)
		waitRole(w.Start(flags...), "standby")

		w.Kafka.Proxies[0].Blackhole()
		// In one mode the server waits for a confirmation, and in the other also for room in the socket.
		w.commit(burst{count: map[mode]int{atLeastOnce: 10_000, exactlyOnce: 1}[m], padding: kilobytePadding})
		leader.WaitMetric("cdc_relay_in_flight_events", func(events float64) bool { return events > 0 })
		started := time.Now()
		pg.Stop(rig.Fast)
		t.Logf("PostgreSQL stopped in %v", time.Since(started))
		require.Less(t, time.Since(started), 15*time.Second)

		pg.Start()
		w.Kafka.Proxies[0].Heal()
		w.require(m)
	})
}

// atItsSize leaves the quick size of the default mode to test/e2e.
func atItsSize(t *testing.T, test func(*testing.T, mode)) {
	inModes(t, sized([]mode{exactlyOnce}, modes), test)
}

func TestAHugeTransactionTakesLittleMemory(t *testing.T) {
	atItsSize(t, func(t *testing.T, m mode) {
		const keys = 100
		events, limit := sized(80_000, 2_000_000), sized[int64](80, 128)*megabyte
		w := newWorkload(t, rig.StartPostgres(t, rig.PostgresOptions{}), rig.StartKafka(t, rig.KafkaOptions{}))
		w.Release = true
		relay := w.StartStreaming(m.flags()...)
		// One as large on another table comes first, which the server must filter without falling silent.
		w.DB.Exec(fmt.Sprintf("CREATE TABLE unrelated AS SELECT repeat(' ', 1000) FROM generate_series(1, %d)", events))
		var bursts []burst
		for key := range keys {
			bursts = append(bursts, burst{key: key, count: events / keys, padding: kilobytePadding})
		}
		w.commit(bursts...)
		started, end := time.Now(), w.DB.CurrentLSN()
		rig.EventuallyWithin(t, 10*time.Minute, "the transaction is confirmed", func() bool {
			return !relay.Running() || w.DB.ConfirmedLSN(w.Name) >= end
		})
		took := time.Since(started)
		require.Zero(t, w.require(m).duplicates)
		if runtime.GOOS == "linux" { // the rig cannot read the peak elsewhere
			t.Logf("%d events of 1 KB in %v, at a peak RSS of %.1f MB", events, took, float64(relay.PeakRSS())/megabyte)
			require.LessOrEqual(t, relay.PeakRSS(), limit)
		}
	})
}

func TestALongBrokerOutageLosesNothing(t *testing.T) {
	atItsSize(t, func(t *testing.T, m mode) {
		const rate = 2000
		waiting := sized[int64](4000, 480_000)
		pg := rig.StartPostgres(t, rig.PostgresOptions{Settings: map[string]string{"wal_sender_timeout": "5s"}})
		w := newWorkload(t, pg, rig.StartKafka(t, rig.KafkaOptions{}))
		w.StartStreaming(m.flags()...)
		stop := w.load(*seed, rate)
		rig.Eventually(t, "events flow", func() bool { return w.Kafka.Count(t, w.Topic) > 0 })

		w.Kafka.KillBroker(0)
		before := w.written.Load()
		rig.EventuallyWithin(t, 10*time.Minute, "the events have piled up", func() bool { return w.written.Load() >= before+waiting })
		w.Kafka.StartBroker(0)
		stop()
		t.Log(w.require(m))
	})
}
