package main

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"cdc-relay/test/rig"
)

var (
	// defaultJVM is what Kafka Connect's start script sets.
	defaultJVM = []string{
		"-Xms256m", "-Xmx2g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
	}
	tunedJVM = []string{"-Xms512m", "-Xmx512m", "-XX:+UseParallelGC"}
	smallJVM = []string{"-Xms192m", "-Xmx192m", "-XX:+UseSerialGC"}

	forThroughput = map[string]string{
		"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "50",
		"producer.override.batch.size": "1000000", "producer.override.linger.ms": "50",
		"producer.override.max.request.size": "4194304", "producer.override.send.buffer.bytes": "-1",
	}
	forMemory = merged(forThroughput, map[string]string{
		"max.batch.size": "2048", "max.queue.size": "8192", "poll.interval.ms": "10",
		"producer.override.batch.size": "524288", "producer.override.linger.ms": "10",
	})
	forLatency = map[string]string{"poll.interval.ms": "1", "producer.override.linger.ms": "0"}
)

// largestQueue is the most bytes of payloads that Debezium's queue is allowed, so that large ones fit into the heap.
const largestQueue = 32 << 20

// worker is a Kafka Connect JVM, which is kept so that it stays warm.
type worker struct {
	*rig.Connect
	handled int // events
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// connector returns the config for Debezium, or for the relay's --debezium. Unless the shape says otherwise, it gives the
// same records as the relay's defaults.
func (l *lab) connector(c contender, j job) map[string]string {
	config := merged(rig.OutboxConnector(j.db, j.slot), map[string]string{
		"database.sslmode":            "disable",
		"publication.name":            publication,
		"publication.autocreate.mode": "disabled",
		"snapshot.mode":               "no_data",
		"extended.headers.enabled":    "false",
		"key.converter":               stringConverter,
		"value.converter":             stringConverter,

		"transforms.outbox.route.topic.replacement":           j.target.prefix + "${routedByValue}",
		"transforms.outbox.table.fields.additional.placement": "type:header",

		"producer.override.bootstrap.servers":  l.brokersFor(j.shape),
		"producer.override.acks":               "all",
		"producer.override.enable.idempotence": "true",
		"producer.override.compression.type":   cmp.Or(j.compression, "none"),
	}, c.properties, j.properties)
	if j.tls {
		config["database.sslmode"], config["producer.override.security.protocol"] = "require", "SSL"
		config["producer.override.ssl.truststore.type"], config["producer.override.ssl.truststore.location"] = "PEM", l.caFile
	}
	if j.backfill {
		config["snapshot.mode"] = "initial"
	}
	if j.topics > 1 { // Java's producer sets a whole batch aside for each partition, out of 32 MB
		config["producer.override.batch.size"], config["producer.override.linger.ms"] = "32768", "100"
		config["producer.override.buffer.memory"] = "134217728"
	}
	if queue := largestQueue / j.payload; queue < 8192 {
		config["max.queue.size"], config["max.batch.size"] = strconv.Itoa(queue), strconv.Itoa(queue/4)
	}
	return config
}

func (l *lab) workerOptions(c contender) rig.ConnectOptions {
	return rig.ConnectOptions{Brokers: l.brokers, JVMFlags: slices.Concat(c.flags, []string{"-XX:+ExitOnOutOfMemoryError"})}
}

// worker is shared by the contenders that have the same JVM flags.
func (l *lab) worker(c contender) *worker {
	jvm := strings.Join(c.flags, " ")
	if w := l.workers[jvm]; w == nil || !w.Running() {
		l.workers[jvm] = &worker{Connect: rig.StartConnect(l.t, l.workerOptions(c))}
	}
	return l.workers[jvm]
}

func (l *lab) startConnector(t rig.T, c contender, j job) running {
	w := l.worker(c)
	w.Create(t, l.connector(c, j))
	stop := sync.OnceFunc(func() { w.Delete(t, j.slot) })
	t.Cleanup(func() {
		if t.Failed() {
			_, status := w.Request(http.MethodGet, "/connectors/"+j.slot+"/status", nil)
			t.Logf("status of the connector: %.3000s", status)
		}
		stop()
	})
	return running{w.Process, stop}
}
