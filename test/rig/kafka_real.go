package rig

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/charmap"
)

// KafkaVersion is the release of Apache Kafka that the rig runs.
var KafkaVersion = cmp.Or(os.Getenv("RIG_KAFKA_VERSION"), "4.3.1")

// KafkaJars returns the directory of the broker's and the tools' jars.
func KafkaJars(t T) string {
	t.Helper()
	return MavenJars(t, "kafka-"+KafkaVersion,
		"org.apache.kafka:kafka_2.13:"+KafkaVersion,
		"org.apache.kafka:kafka-tools:"+KafkaVersion,
		"org.slf4j:slf4j-simple:1.7.36")
}

// Warnings only, apart from the line that says the broker has started.
var brokerLogging = []string{
	"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
	"-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
	"-Dorg.slf4j.simpleLogger.showDateTime=true",
	"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
}

// realBroker is one JVM that is both a broker and a controller.
type realBroker struct {
	process    *Process
	command    func() *exec.Cmd
	protocols  map[string]string // these three are by listener
	bound      map[string]string
	advertised map[string]string
}

// BrokerProcess returns a real broker's JVM, as of its latest start.
func (k *Kafka) BrokerProcess(broker int) *Process { return k.real[broker].process }

// Listener returns the value for --kafka that reaches one of KafkaOptions.Listeners. INTERNAL bypasses the proxies.
func (k *Kafka) Listener(name string) string {
	var addrs []string
	for _, broker := range k.real {
		addrs = append(addrs, broker.advertised[name])
	}
	return strings.Join(addrs, ",")
}

func (k *Kafka) startReal(options KafkaOptions) {
	jars, flags := KafkaJars(k.t), options.JVMFlags
	if flags == nil {
		flags = QuickJVM
	}
	var voters []string
	var ids []int
	for id := range options.Brokers {
		broker := k.addBroker(options)
		voters, ids = append(voters, fmt.Sprintf("%d@%s", id, broker.bound["CONTROLLER"])), append(ids, id)
	}
	clusterID := UniqueName("cdcrelayrig")[:21] + "A" // 16 bytes in base64
	var formatting []*Process
	for id, broker := range k.real {
		dir := TempDir(k.t)
		settings := brokerProperties(options)
		maps.Copy(settings, broker.listenerProperties())
		settings["node.id"] = strconv.Itoa(id)
		settings["controller.quorum.voters"] = strings.Join(voters, ",")
		settings["log.dirs"] = filepath.Join(dir, "data")
		maps.Copy(settings, options.Properties)
		file := WriteProperties(k.t, settings)

		common := slices.Concat(brokerLogging, []string{"-Djava.io.tmpdir=" + dir})
		broker.command = func() *exec.Cmd { return Java(jars, slices.Concat(common, flags), "kafka.Kafka", file) }
		format := []string{"kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", file}
		formatting = append(formatting,
			StartProcess(k.t, Java(jars, slices.Concat(common, QuickJVM), append(format, options.FormatArgs...)...)))
	}
	for _, format := range formatting {
		require.Zero(k.t, format.Wait(), format.Logs())
	}
	k.StartBroker(ids...)
	k.clientOptions = []kgo.Opt{kgo.SeedBrokers(strings.Split(k.Listener("INTERNAL"), ",")...)}
}

func (k *Kafka) addBroker(options KafkaOptions) *realBroker {
	broker := &realBroker{
		protocols: map[string]string{"CONTROLLER": "PLAINTEXT", "INTERNAL": "PLAINTEXT", "CLIENT": "PLAINTEXT"},
		bound:     map[string]string{},
	}
	maps.Copy(broker.protocols, options.Listeners)
	for name := range broker.protocols {
		broker.bound[name] = FreeAddr(k.t)
	}
	broker.advertised = maps.Clone(broker.bound)
	if options.Proxied {
		proxy := StartProxy(k.t, broker.bound["CLIENT"])
		k.Proxies, broker.advertised["CLIENT"] = append(k.Proxies, proxy), proxy.Addr
	}
	k.real, k.Addrs = append(k.real, broker), append(k.Addrs, broker.advertised["CLIENT"])
	return broker
}

func (b *realBroker) listenerProperties() map[string]string {
	list := func(byListener map[string]string, separator string) string {
		var entries []string
		for _, name := range slices.Sorted(maps.Keys(byListener)) {
			entries = append(entries, name+separator+byListener[name])
		}
		return strings.Join(entries, ",")
	}
	return map[string]string{
		"listeners":                      list(b.bound, "://"),
		"advertised.listeners":           list(b.advertised, "://"),
		"listener.security.protocol.map": list(b.protocols, ":"),
		"controller.listener.names":      "CONTROLLER",
		"inter.broker.listener.name":     "INTERNAL",
	}
}

func brokerProperties(options KafkaOptions) map[string]string {
	replicas, inSync := strconv.Itoa(min(options.Brokers, 3)), "1"
	if options.Brokers >= 3 {
		inSync = "2"
	}
	return map[string]string{
		"process.roles":                            "broker,controller",
		"auto.create.topics.enable":                strconv.FormatBool(!options.NoAutoCreate),
		"num.partitions":                           strconv.Itoa(options.Partitions),
		"default.replication.factor":               replicas,
		"min.insync.replicas":                      inSync,
		"offsets.topic.replication.factor":         replicas,
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            inSync,
		"transaction.state.log.num.partitions":     "3",
		"group.initial.rebalance.delay.ms":         "0",
		"log.cleaner.dedupe.buffer.size":           "8388608",
		// A killed broker keeps its partitions, and cannot register again, until its session ends.
		"broker.heartbeat.interval.ms": "500",
		"broker.session.timeout.ms":    "4000",
	}
}

// WriteProperties writes a Java properties file, and returns its path.
func WriteProperties(t T, settings map[string]string) string {
	t.Helper()
	file := properties.NewProperties()
	file.DisableExpansion = true
	for name, value := range settings {
		file.MustSet(name, value)
	}
	var text strings.Builder
	_, err := file.Write(&text, properties.ISO_8859_1)
	require.NoError(t, err)
	latin1, err := charmap.ISO8859_1.NewEncoder().String(text.String()) // the library escapes only what lies beyond it
	require.NoError(t, err)
	return WriteFile(t, "java.properties", latin1)
}
