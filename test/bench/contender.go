package main

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"cdc-relay/test/rig"
)

type kind int

const (
	relayKind kind = iota
	debeziumKind
	discardKind
	recvlogicalKind
	directKind // an application that commits and then produces
)

// contender is a program with its settings.
type contender struct {
	name       string
	kind       kind
	binary     string            // of a relay, if it is not this checkout's
	variables  []string          // of a relay
	flags      []string          // of the program, or of Debezium's JVM
	properties map[string]string // of Debezium's connector
}

const (
	relay            = "relay"
	relayConnect     = "relay-debezium-config"
	relayExactlyOnce = "relay-exactly-once"
	debeziumDefault  = "debezium-default"
	debeziumTuned    = "debezium-tuned"
	debeziumSmall    = "debezium-small"
	debeziumLatency  = "debezium-latency"
	discard          = "discard"
	recvlogical      = "pg_recvlogical"
	direct           = "direct"

	// connectFlag stands, without a value, for the run's own connector config.
	connectFlag = "--debezium"
)

var builtIn = []contender{
	{name: relay},
	{name: relayConnect, flags: []string{connectFlag}},
	{name: relayExactlyOnce, flags: []string{"--exactly-once"}},
	{name: debeziumDefault, kind: debeziumKind, flags: defaultJVM},
	{name: debeziumTuned, kind: debeziumKind, flags: tunedJVM, properties: forThroughput},
	{name: debeziumSmall, kind: debeziumKind, flags: smallJVM, properties: forMemory},
	{name: debeziumLatency, kind: debeziumKind, flags: tunedJVM, properties: forLatency},
	{name: discard, kind: discardKind},
	{name: recvlogical, kind: recvlogicalKind},
	{name: direct, kind: directKind},
}

func names(contenders []contender) (names []string) {
	for _, c := range contenders {
		names = append(names, c.name)
	}
	return names
}

// added returns the contenders that the command line defines.
func (o *options) added() (contenders []contender) {
	for k, definitions := range [][]string{relayKind: o.Relay, debeziumKind: o.Debezium, discardKind: o.Discard} {
		for _, definition := range definitions {
			contenders = append(contenders, parseContender(kind(k), definition))
		}
	}
	return contenders
}

func parseContender(k kind, definition string) contender {
	name, rest, _ := strings.Cut(definition, " ")
	c := contender{name: name, kind: k}
	if k == debeziumKind {
		c.properties = maps.Clone(forThroughput)
	}
	for word := range strings.FieldsSeq(rest) {
		key, value, assigns := strings.Cut(word, "=")
		switch {
		case k == debeziumKind && word[0] != '-':
			c.properties[key] = value
		case word[0] == '-' || c.flags != nil:
			c.flags = append(c.flags, word)
		case assigns:
			c.variables = append(c.variables, word)
		default:
			c.binary = word
		}
	}
	if k == debeziumKind && c.flags == nil {
		c.flags = tunedJVM
	}
	return c
}

// choose returns a measure's usual contenders, or those that were asked for, and the added ones, if they are of these kinds.
func (o *options) choose(usual []string, kinds ...kind) []contender {
	if o.Contenders != nil {
		usual = o.Contenders
	}
	chosen := slices.DeleteFunc(slices.Clone(builtIn), func(c contender) bool { return !slices.Contains(usual, c.name) })
	return slices.DeleteFunc(append(chosen, o.added()...), func(c contender) bool { return !slices.Contains(kinds, c.kind) })
}

// job is what a relay or a connector is started on.
type job struct {
	shape
	db     *rig.Database
	slot   string // also the relay's or connector's name
	target *topics
}

// running is a contender at work. For Debezium the process is the worker, which outlives the job.
type running struct {
	*rig.Process
	stop func()
}

// start does not wait for the contender to stream.
func (l *lab) start(t rig.T, c contender, j job) running {
	if c.kind == debeziumKind {
		return l.startConnector(t, c, j)
	}
	args := []string{"run", "--name", j.slot, "--listen", rig.FreeAddr(t)}
	if j.connectOnly || slices.Contains(c.flags, connectFlag) {
		args = append(args, connectFlag, rig.WriteConnector(t, l.connector(c, j)))
	} else {
		args = append(args, l.nativeFlags(j)...)
	}
	args = append(args, slices.DeleteFunc(slices.Clone(c.flags), func(flag string) bool { return flag == connectFlag })...)
	cmd := exec.Command(cmp.Or(c.binary, rig.ReleaseBinary(t)), args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, c.variables...)
	process := rig.StartProcess(t, cmd)
	return running{process, func() {
		if code := process.Stop(); code != 0 {
			t.Fatalf("the relay exited with %d", code)
		}
	}}
}

func (l *lab) nativeFlags(j job) []string {
	url := j.db.URL
	flags := []string{
		"--kafka", l.brokersFor(j.shape), "--slot", j.slot, "--publication", publication, "--topic", j.target.prefix + "{aggregatetype}",
	}
	if j.tls {
		url, flags = strings.Replace(url, "sslmode=disable", "sslmode=require", 1), append(flags, "--kafka-ca", l.caFile)
	}
	if j.compression != "" {
		flags = append(flags, "--compression", j.compression)
	}
	if j.messages {
		flags = append(flags, "--message-prefix", "outbox")
	}
	if j.backfill {
		flags = append(flags, "--backfill", "all")
	}
	return append(flags, "--postgres", url)
}

func (l *lab) brokersFor(s shape) string {
	switch {
	case s.tls:
		return l.kafka.Listener("TLS")
	case s.far:
		return l.kafka.Bootstrap()
	}
	return l.brokers
}

// startStreaming waits until the contender reads its slot.
func (l *lab) startStreaming(t rig.T, c contender, j job) running {
	r := l.start(t, c, j)
	r.Eventually(c.name+" streams", func() bool { return j.db.Walsender(j.slot) != 0 })
	return r
}

// liveJob is a job on a new slot and new topics, for events that are yet to be written.
func (l *lab) liveJob(t rig.T, db *rig.Database) job {
	j := job{shape: shape{load: load{}.withDefaults()}, db: db, slot: rig.UniqueName("run"), target: l.createTopics(t, 1)}
	createSlot(db, j.slot)
	return j
}
