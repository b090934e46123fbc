package faults

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"cdc-relay/test/rig"
)

// target is what a fault breaks. Faults are healed in this order, so a heal may rely on the targets before its own.
type target int

const (
	pathToKafka target = iota
	pathToPostgres
	postgres
	brokers
	relays
	events
)

type fault struct {
	name   string
	target target
	weight int
	inject func(*chaos) (heal func())
}

var postgresCrash = fault{"PostgreSQL crashed", postgres, 3, (*chaos).crashPostgres}

// commonFaults work on either kind of broker.
var commonFaults = []fault{
	{"leader killed", relays, 4, func(c *chaos) func() { c.leader.Kill(); return func() { c.start(c.leader) } }},
	{"leader restarted", relays, 1, (*chaos).restartLeader},
	{"leader paused briefly", relays, 2, (*chaos).pauseLeader},
	{"leader paused, replaced and resumed", relays, 3, (*chaos).deposeLeader},
	{"Kafka connections cut", pathToKafka, 3, onBrokerPaths((*rig.Proxy).Cut)},
	{"Kafka connections refused", pathToKafka, 1, onBrokerPaths((*rig.Proxy).Refuse)},
	{"Kafka connections blackholed", pathToKafka, 3, onBrokerPaths((*rig.Proxy).Blackhole)},
	{"Kafka acknowledgements lost", pathToKafka, 4, (*chaos).loseAcknowledgements},
	{"PostgreSQL connections cut", pathToPostgres, 3, func(c *chaos) func() { c.leader.toPostgres.Cut(); return func() {} }},
	{"PostgreSQL connections blackholed", pathToPostgres, 2, (*chaos).blackholePostgres},
	postgresCrash,
	{"oversized event", events, 3, (*chaos).writeOversized},
	{"malformed message and illegal topic", events, 2, (*chaos).writeUnroutable},
	{"topic created late", events, 1, (*chaos).writeToMissingTopic},
}

func TestRandomFaultsOnTheInProcessBroker(t *testing.T) {
	inBothModes(t, func(t *testing.T, m mode) {
		kafka := rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka, Brokers: 3, NoAutoCreate: true})
		runChaos(t, kafka, m, commonFaults)
	})
}

func (c *chaos) restartLeader() func() {
	c.leader.Signal(syscall.SIGTERM)
	return func() {
		if code := c.leader.Wait(); code != 0 {
			c.t.Fatalf("exit code %d after SIGTERM:\n%s", code, c.leader.Logs())
		}
		c.start(c.leader)
	}
}

func (c *chaos) pauseLeader() func() {
	c.leader.Signal(syscall.SIGSTOP)
	return func() { c.leader.Signal(syscall.SIGCONT) }
}

// deposeLeader wakes the old leader, with whatever it had in flight, while its successor publishes.
func (c *chaos) deposeLeader() func() {
	resume := c.pauseLeader()
	return func() {
		c.findLeader(c.leader)
		resume()
	}
}

// somePaths returns the proxy of one broker, or of all.
func (c *chaos) somePaths() []*rig.Proxy {
	if chosen := c.random.IntN(len(c.Kafka.Proxies) + 1); chosen < len(c.Kafka.Proxies) {
		return c.Kafka.Proxies[chosen : chosen+1]
	}
	return c.Kafka.Proxies
}

func each(proxies []*rig.Proxy, actions ...func(*rig.Proxy)) {
	for _, action := range actions {
		for _, proxy := range proxies {
			action(proxy)
		}
	}
}

func onBrokerPaths(action func(*rig.Proxy)) func(*chaos) func() {
	return func(c *chaos) func() {
		proxies := c.somePaths()
		each(proxies, action)
		return func() {
			c.sometimesOutlastTheStallTimeout()
			each(proxies, (*rig.Proxy).Heal)
		}
	}
}

func (c *chaos) sometimesOutlastTheStallTimeout() {
	if c.random.IntN(5) == 0 {
		time.Sleep(chaosStallTimeout + time.Second)
	}
}

func (c *chaos) loseAcknowledgements() func() {
	proxies := c.somePaths()
	each(proxies, (*rig.Proxy).BlackholeReplies)
	return func() { each(proxies, (*rig.Proxy).Cut, (*rig.Proxy).Heal) }
}

func (c *chaos) blackholePostgres() func() {
	c.leader.toPostgres.Blackhole()
	return func() {
		c.sometimesOutlastTheStallTimeout()
		c.leader.toPostgres.Heal()
	}
}

// crashPostgres keeps the relays away until it has seen where recovery left the slot.
func (c *chaos) crashPostgres() func() {
	confirmed := c.DB.ConfirmedLSN(c.Name)
	c.DB.Server.Stop(rig.Immediate)
	return func() {
		var proxies []*rig.Proxy
		for _, m := range c.members {
			proxies = append(proxies, m.toPostgres)
		}
		each(proxies, (*rig.Proxy).Refuse)
		c.DB.Server.Start()
		if c.DB.ConfirmedLSN(c.Name) < confirmed {
			c.slotMovedBack++
		}
		each(proxies, (*rig.Proxy).Heal)
	}
}

// poison commits now, or once healed if PostgreSQL is down.
func (c *chaos) poison(bursts ...burst) (heal func()) {
	if _, err := c.DB.Pool.Exec(context.Background(), c.statements(bursts...)); err != nil {
		return func() { c.commit(bursts...) }
	}
	return func() {}
}

// writeOversized holds up a key of the steady load, until some round ends with a discard.
func (c *chaos) writeOversized() func() {
	key := c.random.IntN(ordinaryKeys)
	topic := c.topics[key%2]
	return c.poison(burst{key: key, topic: topic}, burst{key: key, topic: topic, padding: recordLimit}, burst{key: key, topic: topic, count: 3})
}

func (c *chaos) freshKey() int {
	c.nextKey++
	return c.nextKey
}

func (c *chaos) writeUnroutable() func() {
	return c.poison(burst{key: c.freshKey(), form: asMalformed}, burst{key: c.freshKey(), topic: "no such name"})
}

func (c *chaos) writeToMissingTopic() func() {
	key := c.freshKey()
	b := burst{key: key, count: 20, topic: fmt.Sprint(c.Name, ".late", key)}
	c.topics = append(slices.Clip(c.topics), b.topic)
	write := c.poison(b)
	return func() {
		write()
		rig.Eventually(c.t, "the missing topic's events are parked", func() bool { return c.letters("topic = '"+b.topic+"'") >= b.count })
		c.Kafka.CreateTopic(c.t, b.topic, 1, nil)
		c.commit(b)
	}
}
