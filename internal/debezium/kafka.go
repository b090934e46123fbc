package debezium

import (
	"regexp"
	"slices"
	"time"

	"cdc-relay/internal/config"
)

// client is the places that a producer's properties come from, strongest first.
type client []scope

// owner returns the scope that decides a property.
func (c client) owner(name string) scope {
	return c[max(0, slices.IndexFunc(c, func(s scope) bool { return s.has(name) }))]
}

func (c client) text(name, fallback string) string { return c.owner(name).text(name, fallback) }

func (c client) choice(name string, choices ...string) string {
	return c.owner(name).choice(name, choices...)
}

var listenerName = regexp.MustCompile(`^[\w-]+://`)

func translateProducer(connector, worker scope, into *config.Config) {
	producer := client{connector.below("producer.override."), worker.below("producer.")}
	const servers, protocol = "bootstrap.servers", "security.protocol"
	// A producer does not inherit the worker's own credentials, but on the worker's brokers they are the obvious ones.
	connection := producer
	if !producer.owner(servers).has(servers) && !producer.owner(protocol).has(protocol) {
		connection = append(slices.Clone(producer), worker)
	}
	for _, broker := range append(slices.Clone(producer), worker).owner(servers).list(servers) {
		into.Kafka = append(into.Kafka, listenerName.ReplaceAllString(broker, ""))
	}
	translateSecurity(connection, &into.Security)
	into.Compression = producer.choice("compression.type", "none", "gzip", "snappy", "lz4", "zstd")

	enabled := worker.choice("exactly.once.source.support", "disabled", "preparing", "enabled") == "enabled"
	into.ExactlyOnce = connector.choice("exactly.once.support", "requested", "required") == "required" || enabled
	const timeout = "transaction.timeout.ms"
	into.TransactionTimeout = time.Millisecond * time.Duration(producer.owner(timeout).number(timeout, into.TransactionTimeout.Milliseconds(), 32))
	for _, overridden := range producer[0].names() {
		worker.read["producer."+overridden] = ""
	}
	for _, s := range producer {
		s.judge(producerSection)
	}
}

func translateTopicCreation(connector, worker scope, into *config.Config) {
	creation := connector.below("topic.creation.")
	defaults := creation.below("default.")
	if len(defaults.names()) == 0 && !creation.has("groups") || !worker.flag("topic.creation.enable", true) {
		return
	}
	defaults.required("partitions")
	defaults.required("replication.factor")
	fallback := topicGroup(defaults, config.TopicGroup{})
	fallback.Include, fallback.Exclude = []string{".*"}, nil
	for _, name := range creation.list("groups") {
		if name == "default" {
			continue
		}
		if group := topicGroup(creation.below(name+"."), fallback); group.Include != nil {
			into.TopicGroups = append(into.TopicGroups, group)
		}
	}
	into.TopicGroups = append(into.TopicGroups, fallback)
}

// topicGroup reads a group, which takes only the numbers of partitions and replicas from the default group.
func topicGroup(s scope, defaults config.TopicGroup) config.TopicGroup {
	group := config.TopicGroup{
		Include:     patterns(s, "include"),
		Exclude:     patterns(s, "exclude"),
		Partitions:  int32(s.number("partitions", int64(defaults.Partitions), 32)),
		Replication: int16(s.number("replication.factor", int64(defaults.Replication), 16)),
	}
	for _, name := range s.names() {
		if !slices.Contains([]string{"include", "exclude", "partitions", "replication.factor"}, name) {
			if group.Config == nil {
				group.Config = map[string]string{}
			}
			group.Config[name] = s.text(name, "")
		}
	}
	return group
}
