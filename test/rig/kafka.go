package rig

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaKind says which broker runs.
type KafkaKind string

// The kinds.
const (
	FakeKafka KafkaKind = "fake" // franz-go's kfake, in this process
	RealKafka KafkaKind = "real" // Apache Kafka in KRaft mode
)

// DefaultKafkaKind returns the kind that $RIG_KAFKA asks for.
func DefaultKafkaKind() KafkaKind { return cmp.Or(KafkaKind(os.Getenv("RIG_KAFKA")), FakeKafka) }

// KafkaOptions describes a cluster. The zero value is one broker that creates topics on demand, with 3 partitions.
type KafkaOptions struct {
	Kind         KafkaKind // empty means DefaultKafkaKind
	Brokers      int       // three real brokers give topics three replicas, of which two must be in sync
	Partitions   int       // of a topic that is created on demand
	NoAutoCreate bool
	Proxied      bool              // advertise an address behind a Proxy; the in-process broker always does
	Properties   map[string]string // broker properties, which win over the rig's
	// ClientOptions are added to the rig's own clients, which bypass the proxies and on real Kafka use a plaintext
	// listener as User:ANONYMOUS.
	ClientOptions []kgo.Opt

	Fake []kfake.Opt // for the in-process broker only

	// For real Kafka only.
	Listeners  map[string]string // further listeners, from an upper-case name to a protocol such as SASL_SSL
	FormatArgs []string          // for kafka-storage format, such as --add-scram
	JVMFlags   []string          // instead of QuickJVM
}

// Kafka is a private cluster of either kind. Brokers are numbered from 0, and that number is their node id.
type Kafka struct {
	Addrs   []string       // plaintext addresses for the relay, by broker
	Proxies []*Proxy       // by broker, if the cluster is proxied
	Fake    *kfake.Cluster // nil on real Kafka
	Admin   *kadm.Client

	t             T
	real          []*realBroker
	clientOptions []kgo.Opt
}

var sharedKafka shared[*Kafka]

// SharedKafka returns the process's common cluster, of one broker. Use topic names of your own, and inject no faults.
func SharedKafka(t T) *Kafka {
	t.Helper()
	return sharedKafka.get(t, func(t T) *Kafka { return StartKafka(t, KafkaOptions{}) })
}

// Parallel tests are far fewer than this.
var idleKafkas = make(chan *Kafka, 256)

// BorrowKafka returns a proxied cluster of one broker, which nobody else uses until t ends. Unlike StartKafka it reuses
// clusters, so use topic names of your own, and inject faults through the proxy only.
func BorrowKafka(t T) (k *Kafka) {
	t.Helper()
	select {
	case k = <-idleKafkas:
	default:
		k = StartKafka(processLifetime{t}, KafkaOptions{Proxied: true})
	}
	t.Cleanup(func() {
		k.Proxies[0].Cut()
		k.Proxies[0].Heal()
		idleKafkas <- k
	})
	return k
}

// StartKafka starts a new cluster, and waits until all its brokers serve.
func StartKafka(t T, options KafkaOptions) *Kafka {
	t.Helper()
	options.Brokers, options.Partitions = cmp.Or(options.Brokers, 1), cmp.Or(options.Partitions, 3)
	k := &Kafka{t: t}
	switch kind := cmp.Or(options.Kind, DefaultKafkaKind()); kind {
	case FakeKafka:
		k.startFake(options)
	case RealKafka:
		k.startReal(options)
	default:
		t.Fatalf("RIG_KAFKA must be %s or %s, not %q", FakeKafka, RealKafka, kind)
	}
	k.clientOptions = append(k.clientOptions, options.ClientOptions...)
	k.Admin = kadm.NewClient(k.Client(t))
	Eventually(t, "every broker is in the metadata", func() bool {
		metadata, err := k.Admin.BrokerMetadata(context.Background())
		return err == nil && len(metadata.Brokers) == options.Brokers
	})
	return k
}

// Bootstrap returns the value for --kafka.
func (k *Kafka) Bootstrap() string { return strings.Join(k.Addrs, ",") }

// Client returns a franz-go client that no proxy's fault touches.
func (k *Kafka) Client(t T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	quick := []kgo.Opt{
		kgo.MetadataMinAge(20 * time.Millisecond),
		kgo.FetchMaxWait(250 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.DisableClientMetrics(),
	}
	client, err := kgo.NewClient(slices.Concat(quick, k.clientOptions, options)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// CreateTopic creates a topic with the default number of replicas, and waits until its partitions have leaders.
func (k *Kafka) CreateTopic(t T, topic string, partitions int, config map[string]string) {
	t.Helper()
	pointers := map[string]*string{}
	for name, value := range config {
		pointers[name] = &value
	}
	_, err := k.Admin.CreateTopic(context.Background(), int32(partitions), -1, pointers, topic)
	require.NoError(t, err)
	Eventually(t, "the partitions of "+topic+" have leaders", func() bool {
		ends, err := k.Admin.ListEndOffsets(context.Background(), topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == partitions
	})
}

// KillBroker ends a broker without warning. An in-process broker only becomes unreachable for the relay: it keeps
// its records and the partitions that it leads.
func (k *Kafka) KillBroker(broker int) {
	k.t.Helper()
	if k.Fake != nil {
		k.Proxies[broker].Refuse()
		return
	}
	k.real[broker].process.Kill()
}

// StopBroker shuts a broker down in an orderly way. On an in-process broker it is KillBroker.
func (k *Kafka) StopBroker(broker int) {
	k.t.Helper()
	if k.Fake != nil {
		k.KillBroker(broker)
		return
	}
	k.real[broker].process.Stop()
}

// StartBroker starts brokers again, with their old addresses and data, and waits until they serve. That takes a
// majority of the cluster, so name enough of them in one call.
func (k *Kafka) StartBroker(brokers ...int) {
	k.t.Helper()
	if k.Fake != nil {
		for _, broker := range brokers {
			k.Proxies[broker].Heal()
		}
		return
	}
	for _, broker := range brokers {
		k.real[broker].process = StartProcess(k.t, k.real[broker].command())
	}
	for _, broker := range brokers {
		k.real[broker].process.WaitLog("Kafka Server started")
	}
}
