package faults

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc-relay/test/rig"
)

// follow returns a function that commits an event and waits until a consumer, which is already running, has it.
func (w *workload) follow() (roundTrip func()) {
	consumer := w.Kafka.Client(w.t, kgo.ConsumeTopics(w.Topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	number := -1
	return func() {
		w.commit(burst{key: ordinaryKeys})
		number++
		ctx, cancel := context.WithTimeout(context.Background(), rig.Timeout)
		defer cancel()
		for arrived := false; !arrived; {
			consumer.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
				e := eventOf(record)
				arrived = arrived || e.key == ordinaryKeys && e.number == number
			})
			require.NoError(w.t, ctx.Err())
		}
	}
}

func TestAStandbyWaitsQuietlyAndTakesOverAfterAKill(t *testing.T) {
	inBothModes(t, func(t *testing.T, m mode) {
		w := newWorkload(t, rig.SharedPostgres(t), rig.SharedKafka(t))
		w.Kafka.CreateTopic(t, w.Topic, 3, nil)
		leader := w.StartStreaming(m.flags()...)
		stop, roundTrip := w.load(*seed, 200), w.follow()
		var delays []time.Duration
		for range sized(2, 20) {
			standby := w.Start(m.flags()...)
			standby.WaitLog("standing by")
			logged := standby.Logs()
			rig.Consistently(t, 600*time.Millisecond, "the standby logs nothing more", func() bool { return standby.Logs() == logged })
			require.NotContains(t, logged, "WARN")
			require.True(t, hasRole(standby, "standby"))
			roundTrip()

			killed := time.Now()
			leader.Kill()
			roundTrip()
			delays, leader = append(delays, time.Since(killed)), standby
		}
		stop()
		w.require(m)
		slices.Sort(delays)
		t.Logf("from kill -9 to a consumer: median %v, longest %v", delays[len(delays)/2], slices.Max(delays))
		// On a busy machine the test shows only that the takeover waits for no timeout, which is a minute.
		require.Less(t, slices.Max(delays), sized(30*time.Second, 2*time.Second))
	})
}

func TestALeaderThatIsCutOffFromKafkaLetsGo(t *testing.T) {
	inBothModes(t, func(t *testing.T, m mode) {
		w := newWorkload(t, rig.SharedPostgres(t), rig.BorrowKafka(t))
		leader := w.StartStreaming(m.flags("--stall-timeout=3s")...)
		w.commit(burst{})
		w.WaitConfirmed()
		walsender := w.DB.Walsender(w.Name)

		w.Kafka.Proxies[0].BlackholeOpen()
		w.Start(m.flags()...)
		w.commit(burst{count: 10})
		leader.WaitLog("letting go of the slot")
		w.WaitConfirmed()
		require.NotEqual(t, walsender, w.DB.Walsender(w.Name))

		w.Kafka.Proxies[0].Heal() // which delivers the requests of the leader that has let go
		w.commit(burst{})
		w.require(m)
	})
}

func TestAPausedLeaderIsReplacedAndBecomesAStandby(t *testing.T) {
	inBothModes(t, func(t *testing.T, m mode) {
		w := newWorkload(t, rig.SharedPostgres(t), rig.SharedKafka(t))
		old := w.StartStreaming(m.flags("--stall-timeout=3s")...)
		w.commit(burst{})
		w.WaitConfirmed()
		old.Signal(syscall.SIGSTOP)
		w.commit(burst{count: 10}) // these wait in the old leader's socket
		w.StartStreaming(m.flags()...)
		w.commit(burst{})
		w.WaitConfirmed()

		old.Signal(syscall.SIGCONT)
		waitRole(old, "standby")
		w.commit(burst{})
		w.require(m)
	})
}

func TestASilentOrEndedStreamIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, rig.SharedPostgres(t), rig.SharedKafka(t))
	network := rig.StartProxy(t, w.DB.Server.Addr)
	w.PostgresURL = rig.PostgresURL("postgres", network.Addr, w.DB.Name)
	relay := w.StartStreaming(atLeastOnce.flags("--stall-timeout=2s", "--heartbeat-interval=0")...)
	w.commit(burst{})
	w.WaitConfirmed()

	network.Blackhole()
	w.commit(burst{})
	relay.WaitLog("the replication connection has been silent")
	status, body := relay.Get("/readyz")
	require.Equal(t, 503, status, body)
	network.Heal()
	w.WaitConfirmed()

	w.DB.Exec("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1", w.Name)
	w.commit(burst{})
	w.require(atLeastOnce)
}

func TestServicesNeverTakeEachOtherForALeader(t *testing.T) {
	t.Parallel()
	first := newWorkload(t, rig.SharedPostgres(t), rig.SharedKafka(t))
	leader := first.StartStreaming(exactlyOnce.flags()...)
	first.DB.Exec("CREATE TABLE billing (LIKE outbox)")
	billing := []string{"--table=billing", "--publication=billing", "--exactly-once"}
	requireRefused := func(relay *rig.Relay, code int, message string) {
		t.Helper()
		result := relay.Result()
		require.Equal(t, code, result.Code, result.Output)
		require.Contains(t, result.Output, message)
		require.NotContains(t, result.Output, "standing by")
	}

	requireRefused(first.Start(exactlyOnce.flags("--name=another")...), 1, "the slot belongs to another service")
	requireRefused(first.Start(billing...), 1, "the slot belongs to another service")
	sameServer := newWorkload(t, first.DB.Server, first.Kafka)
	requireRefused(sameServer.Start(exactlyOnce.flags("--slot", first.Name, "--name", first.Name)...), 1, "belongs to the database")
	sameKafka := newWorkload(t, rig.StartPostgres(t, rig.PostgresOptions{Initdb: true}), first.Kafka)
	requireRefused(sameKafka.Start(exactlyOnce.flags("--slot", first.Name, "--name", first.Name)...), 3, "give each its own")

	own := rig.UniqueName("billing")
	first.Start(append(billing, "--slot", own, "--name", own)...).WaitLog("streaming")
	sameKafka.Start(exactlyOnce.flags("--slot", first.Name)...).WaitLog("streaming")
	sameServer.StartStreaming(exactlyOnce.flags()...)
	for _, w := range []*workload{first, sameServer} {
		w.commit(burst{})
		w.require(exactlyOnce)
	}
	require.Equal(t, 1, strings.Count(leader.Logs(), "msg=streaming"), "the first service was fenced:\n%s", leader.Logs())
}
