package faults

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc-relay/test/rig"
)

// beforeNextCommit calls hook when the in-process broker next gets a request to end a transaction. The channel is
// closed when the broker goes on to carry it out.
func beforeNextCommit(kafka *rig.Kafka, hook func()) <-chan struct{} {
	done, taken := make(chan struct{}), false
	kafka.Fake.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if !taken {
			taken = true
			hook()
			close(done)
		}
		return nil, nil, false
	})
	return done
}

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	rig.Eventually(t, what, func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	})
}

// stillWorkload has a broker to itself and a server that writes nothing unasked, so that a test can tell which
// Kafka transaction comes next.
func stillWorkload(t *testing.T) *workload {
	t.Helper()
	w := newWorkload(t, rig.StartPostgres(t, rig.PostgresOptions{Settings: map[string]string{"autovacuum": "off"}}),
		rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka, NoAutoCreate: true}))
	w.Kafka.CreateTopic(t, w.Topic, 1, map[string]string{"max.message.bytes": strconv.Itoa(recordLimit)})
	return w
}

var stillFlags = exactlyOnce.flags("--heartbeat-interval=0")

func TestKafkaTransactionsEndOnlyBetweenDatabaseTransactions(t *testing.T) {
	t.Parallel()
	const small, large = 200, 5
	w := newWorkload(t, rig.SharedPostgres(t), rig.SharedKafka(t))
	w.Kafka.CreateTopic(t, w.Topic, 1, nil)
	flags := exactlyOnce.flags("--buffer-size=64KiB")
	require.Zero(t, w.StartStreaming(flags...).Stop())
	for range small {
		w.commit(burst{count: 2})
	}
	w.StartStreaming(flags...)
	for range large {
		w.commit(burst{count: 3000}) // many times the buffer
	}
	w.require(exactlyOnce)

	records, markersAmongSmall := w.Kafka.CommittedRecords(t, w.Topic), 0
	for i, record := range records[1:] {
		if previous := records[i]; record.Offset > previous.Offset+1 { // a marker lies between them
			require.NotEqual(t, eventOf(previous).stamp, eventOf(record).stamp, "a database transaction is split")
			if i < 2*small {
				markersAmongSmall++
			}
		}
	}
	require.Less(t, markersAmongSmall, small/4)
}

func TestAFencedLeaderStopsAndOneCopyGoesOn(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, rig.SharedPostgres(t), rig.SharedKafka(t))
	fenced, other := w.StartStreaming(exactlyOnce.flags()...), w.Start(exactlyOnce.flags()...)
	waitRole(other, "standby")
	stop := w.load(*seed, 200)
	_, _, err := w.Kafka.Client(t, kgo.TransactionalID(w.transactionalID())).ProducerID(context.Background())
	require.NoError(t, err)

	fenced.WaitLog("cause=kafka") // the broker's code depends on the request that meets the fence
	rig.Eventually(t, "one copy leads and one stands by", func() bool {
		return hasRole(fenced, "standby") && hasRole(other, "leader") || hasRole(fenced, "leader") && hasRole(other, "standby")
	})
	stop()
	w.require(exactlyOnce)
}

func TestACommitWhoseAnswerIsLostIsSettledByTheCheckpoint(t *testing.T) {
	t.Parallel()
	w := stillWorkload(t)
	relay, network := w.StartStreaming(stillFlags...), w.Kafka.Proxies[0]
	w.WaitConfirmed()
	committed := beforeNextCommit(w.Kafka, network.BlackholeReplies)
	w.commit(burst{count: 10})
	await(t, "the broker commits", committed)
	network.Cut()
	network.Heal()
	w.require(exactlyOnce)
	relay.Eventually("a second session streams", func() bool { return strings.Count(relay.Logs(), "msg=streaming") == 2 })
}

func TestACommitThatArrivesLateCannotEndTheNextTransaction(t *testing.T) {
	t.Parallel()
	w := stillWorkload(t)
	relay := w.StartStreaming(stillFlags...)
	w.WaitConfirmed()
	arrive, letArrive := context.WithCancel(context.Background())
	defer letArrive()
	arrived := beforeNextCommit(w.Kafka, func() {
		w.Kafka.Proxies[0].Cut()
		w.Kafka.Fake.SleepControl(func() { <-arrive.Done() })
	})
	w.commit(burst{})
	w.WaitConfirmed()

	// The missing topic keeps the next transaction open, with half of its events written.
	late, before := w.Name+".late", len(w.Kafka.Records(t, w.Topic))
	w.commit(burst{}, burst{key: 1, topic: late})
	rig.Eventually(t, "the first half is written", func() bool { return len(w.Kafka.Records(t, w.Topic)) > before })
	letArrive()
	await(t, "the late commit arrives", arrived)
	require.Len(t, w.Kafka.CommittedRecords(t, w.Topic), 1)

	relay.Kill()
	w.Kafka.CreateTopic(t, late, 1, nil)
	w.topics = append(w.topics, late)
	w.Start(stillFlags...)
	w.require(exactlyOnce)
}

func TestAMissingTopicIsParkedBeforeItsTransactionTimesOut(t *testing.T) {
	t.Parallel()
	w := stillWorkload(t)
	w.StartStreaming(exactlyOnce.flags("--transaction-timeout=10s")...)
	w.commit(burst{}, burst{key: 1, topic: "missing"})
	require.Equal(t, 1, w.require(exactlyOnce).parked)
}

// The transaction fits the buffer, so that only publishing it takes too long.
func TestATransactionThatTimesOutTwiceNamesTheSetting(t *testing.T) {
	t.Parallel()
	w := stillWorkload(t)
	w.Kafka.Fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if request.(*kmsg.ProduceRequest).Topics[0].Topic == w.Topic {
			w.Kafka.Fake.SleepControl(func() { time.Sleep(2200 * time.Millisecond) })
		}
		return nil, nil, false
	})
	relay := w.StartStreaming(exactlyOnce.flags("--transaction-timeout=2s")...)
	w.commit(burst{})
	result := relay.Result()
	require.Equal(t, 2, result.Code, result.Output)
	require.Contains(t, result.Output, "Raise --transaction-timeout")
}

func TestABackfillAndItsDeadLettersArePublishedOnce(t *testing.T) {
	t.Parallel()
	w := stillWorkload(t)
	w.commit(burst{count: 300}, burst{key: 1}, burst{key: 1, padding: recordLimit}, burst{key: 1, count: 5})
	relay := w.Start(stillFlags...)
	relay.Eventually("the relay streams while rows keep coming", func() bool {
		w.commit(burst{})
		return w.DB.Walsender(w.Name) != 0
	})
	w.commit(burst{key: 1, form: asMessages})
	require.Equal(t, 7, w.require(exactlyOnce).parked)

	// The relay dies after Kafka has committed the letters, and before the table says so.
	network := w.Kafka.Proxies[0]
	relay.Kill()
	_, err := w.Kafka.Admin.AlterTopicConfigs(context.Background(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("1000000")}}, w.Topic)
	require.NoError(t, err)
	committed, written := make(chan struct{}), false
	w.Kafka.Fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.Topics[0].Topic == w.Topic {
			written = true
		} else if written && request.Key() == kmsg.EndTxn.Int16() {
			network.BlackholeReplies()
			w.Kafka.Fake.DropControl()
			close(committed)
		}
		return nil, nil, false
	})
	relay = w.StartStreaming(stillFlags...)
	w.StartVerb("dead-letters", "retry", "--all")
	await(t, "the broker commits the letters", committed)
	relay.Kill()
	require.Equal(t, 7, w.letters("true"))
	network.Cut()
	network.Heal()

	w.StartStreaming(stillFlags...)
	w.commit(burst{key: 1})
	rig.Eventually(t, "no letter is left", func() bool { return w.letters("true") == 0 })
	w.require(exactlyOnce)
}

func TestTheModeCanChangeBetweenRestarts(t *testing.T) {
	t.Parallel()
	for name, killed := range map[string]bool{"after kill -9": true, "after SIGTERM": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkload(t, rig.SharedPostgres(t), rig.SharedKafka(t))
			relay := w.StartStreaming(atLeastOnce.flags()...)
			stop := w.load(*seed, 1000)
			for _, m := range []mode{exactlyOnce, atLeastOnce, exactlyOnce, atLeastOnce} {
				relay.WaitMetric("cdc_relay_events_published_total", func(events float64) bool { return events > 100 })
				if killed {
					relay.Kill()
				} else {
					require.Zero(t, relay.Stop())
				}
				relay = w.StartStreaming(m.flags()...)
			}
			stop()
			w.WaitConfirmed()
			w.waitStable()
			v := w.check(exactlyOnce)
			require.True(t, v.holds(exactlyOnce) || killed && v.holds(atLeastOnce), "%s\n%s", v, v.examples)
		})
	}
}
