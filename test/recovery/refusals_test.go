package recovery

import (
	"bytes"
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
	"cdc-relay/test/rig"
)

// closedKafka creates no topic on demand, and on real Kafka heeds ACLs that deny.
func closedKafka(t *testing.T) *rig.Kafka { return startClosedKafka(t, rig.DefaultKafkaKind()) }

func startClosedKafka(t *testing.T, kind rig.KafkaKind) *rig.Kafka {
	t.Helper()
	options := rig.KafkaOptions{Kind: kind, NoAutoCreate: true}
	if kind == rig.RealKafka {
		options.Properties = map[string]string{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
		}
	}
	return rig.StartKafka(t, options)
}

// forbid makes the broker refuse writes to the topic, until allow is called.
func forbid(t *testing.T, kafka *rig.Kafka, topic string) (allow func()) {
	t.Helper()
	if kafka.Fake != nil {
		return kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1}).Remove
	}
	// Once a topic has any ACL, it allows only what they say.
	mayRead := kadm.NewACLs().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:*").AllowHosts("*").Operations(kadm.OpRead)
	_, err := kafka.Admin.CreateACLs(t.Context(), mayRead)
	require.NoError(t, err)
	rig.Eventually(t, "the broker has the ACL", func() bool {
		found, err := kafka.Admin.DescribeACLs(t.Context(), mayRead)
		return err == nil && len(found[0].Described) > 0
	})
	return func() {
		_, err := kafka.Admin.DeleteACLs(t.Context(), mayRead)
		require.NoError(t, err)
	}
}

func TestBrokerRefusals(t *testing.T) {
	t.Parallel()
	testBrokerRefusals(t, closedKafka(t), "--no-exactly-once")
}

func testBrokerRefusals(t *testing.T, kafka *rig.Kafka, modes ...string) {
	for name, test := range map[string]func(*testing.T, *rig.Env, string){
		"oversized": testOversized, "rejected": testRejected, "missing topic": testMissingTopic, "forbidden topic": testForbiddenTopic,
	} {
		for _, mode := range modes {
			t.Run(name+" "+mode, func(t *testing.T) {
				t.Parallel()
				test(t, rig.NewEnvOn(t, rig.SharedPostgres(t), kafka), mode)
			})
		}
	}
}

// One transaction, so that the large event shares its batch, and the small ones fill many that are over the limit.
func testOversized(t *testing.T, env *rig.Env, mode string) {
	limitTopic(t, env).StartStreaming(mode)
	var payload []byte
	for len(payload) < 2_000_000 {
		payload = append(payload, rand.Text()...)
	}
	ids := rig.Values[string](env.DB, `
		INSERT INTO outbox (aggregatetype, aggregateid, payload)
		SELECT $1, CASE WHEN n BETWEEN 500 AND 502 THEN 'key' ELSE 'other' END, to_jsonb(CASE n WHEN 501 THEN $2 ELSE repeat('x', 200) END)
		FROM generate_series(0, 999) n RETURNING id::text`, env.Name, string(payload))
	requireKey(t, env, "other", slices.Concat(ids[:500], ids[503:])...)
	requireKey(t, env, "key", ids[500])
	found := requireLetters(t, env, ids[501]+" too-large", ids[502]+" waiting")
	require.True(t, *show(t, env, found[0]).Content["payload"] == `"`+string(payload)+`"`, "the letter is whole")
	env.WaitConfirmed()

	raiseLimit(t, env)
	requireKey(t, env, "key", ids[500:503]...)
	requireLetters(t, env)
}

// A compacted topic rejects a record without a key.
func testRejected(t *testing.T, env *rig.Env, mode string) {
	env.Kafka.CreateTopic(t, env.Topic, 1, map[string]string{"cleanup.policy": "compact"})
	if env.Kafka.Fake != nil {
		env.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: env.Topic, Err: kerr.InvalidRecord, Count: -1, When: func(request kmsg.Request) bool {
			return slices.ContainsFunc(request.(*kmsg.ProduceRequest).Topics, func(topic kmsg.ProduceRequestTopic) bool {
				return bytes.Contains(topic.Partitions[0].Records, []byte("keyless"))
			})
		}})
	}
	env.StartStreaming(mode)
	ids := rig.Values[string](env.DB, `
		INSERT INTO outbox (aggregatetype, aggregateid, payload)
		VALUES ($1, 'key', '1'), ($1, NULL, '"keyless"'), ($1, 'key', '3') RETURNING id::text`, env.Name)
	requireKey(t, env, "key", ids[0], ids[2])
	requireLetters(t, env, ids[1]+" rejected")
	env.WaitConfirmed()
}

func testMissingTopic(t *testing.T, env *rig.Env, mode string) {
	testTopicThatHeals(t, env, mode, "topic-missing", func() { env.Kafka.CreateTopic(t, env.Topic, 3, nil) })
}

func testForbiddenTopic(t *testing.T, env *rig.Env, mode string) {
	env.Kafka.CreateTopic(t, env.Topic, 3, nil)
	testTopicThatHeals(t, env, mode, "topic-forbidden", forbid(t, env.Kafka, env.Topic))
}

func testTopicThatHeals(t *testing.T, env *rig.Env, mode, reason string, heal func()) {
	relay := env.StartStreaming(mode, "--topic-wait=1s")
	a, b := insertMany(env, "a", 2), env.Insert("b", "{}")
	found := requireLetters(t, env, a[0]+" "+reason, a[1]+" waiting", b+" "+reason)
	require.GreaterOrEqual(t, found[0].ParkedAt.Sub(found[0].CommittedAt), time.Second)
	env.WaitConfirmed()

	// The next leader does not wait for the topic all over again.
	relay.Kill()
	env.StartStreaming(mode)
	c := env.Insert("c", "{}")
	requireLetters(t, env, a[0]+" "+reason, a[1]+" waiting", b+" "+reason, c+" "+reason)

	heal()
	requireKey(t, env, "a", append(a, env.Insert("a", "{}"))...)
	requireKey(t, env, "b", b)
	requireKey(t, env, "c", c)
	requireLetters(t, env)
}

func TestARefusalOfEveryTopicParksNothing(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka}))
	relay := env.StartStreaming("--topic-wait=0s")
	env.WaitConfirmed()
	allow := forbid(t, env.Kafka, "")
	id := env.Insert("key", "{}")
	relay.WaitLog("level=WARN", "not authorized")
	rig.Consistently(t, severalBeats, "nothing is parked", func() bool {
		parked, _, err := deadletter.Totals(t.Context(), env.DB.Pool, env.Name)
		return err == nil && parked == 0
	})
	allow()
	requireKey(t, env, "key", id)
}

func TestBackfillGivesUpOnAMissingTopic(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), closedKafka(t))
	env.Insert("key", "{}")
	requireExit(t, env.Run("backfill", "--all", "--stall-timeout=2s"), 1, "gave up", env.Topic, "Published: 0.")
}

func TestAMissingTopicIsParkedWithoutACheckpointAndWithAFullBuffer(t *testing.T) {
	t.Parallel()
	env := rig.NewEnvOn(t, rig.SharedPostgres(t), startClosedKafka(t, rig.FakeKafka))
	env.Kafka.CreateTopic(t, env.Topic, 1, nil)
	forbid(t, env.Kafka, kafka.CheckpointTopic(env.Name))
	succeed(t, env, "setup", "--backfill=none")
	relay := env.StartStreaming("--topic-wait=3s", "--buffer-size=16KiB")
	relay.WaitLog("without a checkpoint")
	const insertMissing = "INSERT INTO outbox (aggregatetype, aggregateid) SELECT $1 || '.missing', n FROM generate_series(1, $2::int) n"
	env.DB.Exec(insertMissing, env.Name, 1)
	relay.WaitLog("level=WARN", env.Topic+".missing")
	during := env.Insert("key", "{}")
	env.DB.Exec(insertMissing, env.Name, 50)
	requireKey(t, env, "key", during, env.Insert("key", "{}"))
	waitParked(t, env, 51)
}
