package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"cdc-relay/internal/kafka"
	"cdc-relay/internal/relay"
)

const createTopicsFix = "Create the topics beforehand, or give --topic-partitions and --topic-replication."

// cluster holds the facts that several checks need.
type cluster struct {
	*kafka.Cluster
	brokers  int
	settings map[string]string // empty if the principal may not see them
}

func (k cluster) number(setting string) (int, bool) {
	value, err := strconv.Atoi(k.settings[setting])
	return value, err == nil
}

func aclFix(resource string, operations ...string) string {
	return fmt.Sprintf("kafka-acls.sh --bootstrap-server BROKER --add --allow-principal User:RELAY %s --operation %s",
		resource, strings.Join(operations, " --operation "))
}

func (c *checker) checkKafka(ctx context.Context) error {
	if len(c.cfg.Kafka) == 0 {
		c.add("kafka", Error, "no brokers are set", "Give them as --kafka host:9092.")
		return nil
	}
	var k cluster
	var err error
	if k.Cluster, err = kafka.Connect(ctx, c.cfg); err != nil {
		c.add("kafka", Error, err.Error(), kafkaFix(err))
		return nil
	}
	defer k.Close()
	if k.brokers, k.settings, err = k.BrokerSettings(ctx); err != nil {
		c.add("kafka", Error, err.Error(), "The relay must reach each broker at its address in advertised.listeners.")
		return nil
	}
	c.add("kafka", OK, fmt.Sprintf("reached the cluster; brokers: %d", k.brokers))
	if err := c.checkCheckpoint(ctx, k); err != nil {
		return err
	}
	if c.cfg.ExactlyOnce && c.replication != nil {
		if err := c.checkTransactions(ctx, k); err != nil {
			return err
		}
	}
	return c.checkEventTopics(ctx, k)
}

func (c *checker) checkEventTopics(ctx context.Context, k cluster) error {
	automatic := k.settings["auto.create.topics.enable"]
	if len(c.topics) == 0 && len(c.rules) == 0 && automatic == "false" {
		c.add("topics", Warning, "no row names a topic yet, and the broker creates none on demand", createTopicsFix)
	} else if len(c.topics) == 0 {
		c.add("topics", OK, "none was tried, as no row names one yet")
	}
	for _, name := range slices.Sorted(maps.Keys(c.topics)) {
		topic, err := k.InspectTopic(ctx, name)
		switch {
		case err != nil:
			return err
		case topic.Missing:
			c.checkCreation(name, k.RehearseCreation(ctx, name, c.rules), c.rules.Cover(name), automatic)
		case !topic.MayWrite:
			c.add("topics", Error, "the relay may not write to "+name, aclFix("--topic "+name, "Write"))
		case topic.Leaderless:
			c.add("topics", Error, name+" has a partition without a leader", "Bring its brokers back.")
		default:
			c.add("topics", OK, fmt.Sprintf("%s can be written; partitions: %d", name, topic.Partitions))
		}
	}
	return nil
}

func (c *checker) checkCreation(topic string, refusal error, byRelay bool, automatic string) {
	switch {
	case !byRelay && automatic == "false":
		c.add("topics", Error, topic+" does not exist, and the broker creates none on demand", createTopicsFix)
	case errors.Is(refusal, sarama.ErrTopicAuthorizationFailed):
		c.add("topics", Error, topic+" does not exist, and the relay may not create it", "Create it, or:", aclFix("--topic "+topic, "Create"))
	case refusal != nil:
		c.add("topics", Error, fmt.Sprintf("%s does not exist, and cannot be created: %v", topic, refusal), createTopicsFix)
	case !byRelay && automatic == "":
		c.add("topics", Warning, topic+" does not exist, and the broker does not say whether it creates topics on demand", createTopicsFix)
	default:
		c.add("topics", OK, topic+" will be created with its first event")
	}
}

func (c *checker) checkCheckpoint(ctx context.Context, k cluster) error {
	name := kafka.CheckpointTopic(c.cfg.Name)
	topic, err := k.InspectTopic(ctx, name)
	if err != nil {
		return err
	}
	problem := "the relay may not read and write " + name
	if topic.Missing {
		refusal := k.RehearseCreation(ctx, name, nil)
		if refusal == nil {
			c.checkNewCheckpoint(ctx, name)
			return nil
		}
		problem = fmt.Sprintf("%s cannot be created: %v", name, refusal)
	} else if topic.MayRead && topic.MayWrite {
		return c.compareCheckpoint(ctx, k)
	}
	fix := aclFix("--topic "+name, "Create", "Read", "Write")
	if c.slot == nil || c.sources == nil || c.cfg.ExactlyOnce {
		c.add("checkpoint", Error, problem+"; without it the relay creates no slot and starts no transaction", fix)
		return nil
	}
	had, err := c.inspector.CheckMissingCheckpoint(ctx, c.slot)
	if had {
		c.add("checkpoint", Error, problem+"; the relay has had a checkpoint, and does not go on without it", fix)
	} else if err == nil {
		c.add("checkpoint", Warning, problem+"; the relay would run, but could not tell if its slot were replaced", fix)
	}
	return err
}

func (c *checker) checkNewCheckpoint(ctx context.Context, topic string) {
	if c.sources != nil {
		if _, err := c.inspector.CheckMissingCheckpoint(ctx, c.slot); err != nil {
			c.addError("checkpoint", err)
			return
		}
	}
	c.add("checkpoint", OK, topic+" will be created")
}

func (c *checker) compareCheckpoint(ctx context.Context, k cluster) error {
	checkpoint, err := k.ReadCheckpoint(ctx, kafka.CheckpointQuery{})
	compares := err == nil && checkpoint != nil && c.replication != nil && c.sources != nil
	if compares {
		err = c.inspector.CheckGap(ctx, c.slot, checkpoint)
	}
	switch {
	case err != nil:
		c.addError("checkpoint", err)
	case compares:
		c.add("checkpoint", OK, "it agrees with the slot and the publication")
	default:
		c.add("checkpoint", OK, kafka.CheckpointTopic(c.cfg.Name)+" can be read and written")
	}
	return nil
}

func (c *checker) checkTransactions(ctx context.Context, k cluster) error {
	id := relay.TransactionalID(c.cfg.Name, c.replication.System.ID, c.cfg.Slot)
	allowed, err := k.MayTransact(ctx, id)
	if err != nil {
		return err
	}
	log, err := k.InspectTopic(ctx, "__transaction_state")
	if err != nil {
		return err
	}
	before := len(c.Report)
	if !allowed {
		c.add("exactly-once", Error, "the relay may not use the transactional id "+id, aclFix("--transactional-id "+id, "Write"))
	}
	if limit, known := k.number("transaction.max.timeout.ms"); known && c.cfg.TransactionTimeout.Milliseconds() > int64(limit) {
		c.add("exactly-once", Error, fmt.Sprintf("the broker allows transactions of at most %v", time.Duration(limit)*time.Millisecond),
			fmt.Sprintf("Lower --transaction-timeout, or set transaction.max.timeout.ms=%d on the brokers.", c.cfg.TransactionTimeout.Milliseconds()))
	}
	for _, setting := range []string{"transaction.state.log.replication.factor", "transaction.state.log.min.isr"} {
		if replicas, known := k.number(setting); known && replicas > k.brokers && log.Partitions == 0 {
			c.add("exactly-once", Error, fmt.Sprintf("%s is %d, which is more than the cluster has brokers", setting, replicas),
				fmt.Sprintf("Add brokers, or set %s=%d on them.", setting, k.brokers))
		}
	}
	switch {
	case len(c.Report) > before:
	case len(k.settings) == 0:
		c.add("exactly-once", OK, "the relay may use transactions; it may not read the broker's limits on them")
	default:
		c.add("exactly-once", OK, "the relay may use transactions, and the broker's settings fit")
	}
	return nil
}
