package faults

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

const (
	chaosStallTimeout = 3 * time.Second
	// recordLimit is the max.message.bytes of the topics.
	recordLimit = 200_000
)

// member is one copy of the relay, with a network path of its own to PostgreSQL.
type member struct {
	*rig.Relay
	toPostgres *rig.Proxy
}

// chaos runs rounds of overlapping faults against three copies of the relay. The seed fixes the faults, their order
// and their lengths; what they interrupt is up to the machine.
type chaos struct {
	*workload
	mode    mode
	random  *rand.Rand
	members []*member
	leader  *member // as of the start of the round
	nextKey int     // for events that need a key to themselves

	injected      map[string]int
	total         int
	slotMovedBack int
}

// runChaos injects each of the faults once, and goes on until it has had as many faults and events as the flags ask.
func runChaos(t *testing.T, kafka *rig.Kafka, m mode, faults []fault) {
	t.Helper()
	pg := rig.StartPostgres(t, rig.PostgresOptions{Settings: map[string]string{"max_wal_size": "256MB", "autovacuum_naptime": "10s"}})
	c := &chaos{
		workload: newWorkload(t, pg, kafka), mode: m, random: rand.New(rand.NewPCG(*seed, 1<<32)),
		nextKey: ordinaryKeys, injected: map[string]int{},
	}
	c.topics = append(c.topics, c.Name+".second")
	for _, topic := range c.topics {
		kafka.CreateTopic(t, topic, 3, map[string]string{"max.message.bytes": strconv.Itoa(recordLimit)})
	}
	for range 3 {
		copied := &member{toPostgres: rig.StartProxy(t, pg.Addr)}
		c.start(copied)
		c.members = append(c.members, copied)
	}
	rig.Eventually(t, "a copy streams", func() bool { return c.DB.Walsender(c.Name) != 0 })

	started, stop := time.Now(), c.load(*seed, *eventRate)
	for deck := c.shuffled(faults); len(deck) > 0; {
		deck = c.round(deck)
	}
	for deck := []fault{}; c.total < *faultCount || c.written.Load() < int64(*eventCount); deck = c.round(deck) {
		if len(deck) == 0 {
			deck = c.weighted(faults)
		}
	}
	for c.slotMovedBack == 0 {
		c.round([]fault{postgresCrash})
	}
	c.findLeader()
	stop()
	c.settle()
	v := c.require(m)
	c.requireRunning()

	var report strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.injected)) {
		fmt.Fprintf(&report, "%5d %s\n", c.injected[name], name)
	}
	t.Logf("%s, seed %d, PostgreSQL %d: %d faults in %v\n%s%5d of the crashes moved the slot back\n%s",
		m, *seed, pg.Version, c.total, time.Since(started).Round(time.Second), &report, c.slotMovedBack, v)
}

func (c *chaos) start(m *member) {
	m.Relay = c.Start(c.mode.flags("--postgres", rig.PostgresURL("postgres", m.toPostgres.Addr, c.DB.Name),
		"--stall-timeout", chaosStallTimeout.String(), "--topic-wait=500ms", "--heartbeat-interval=1s")...)
}

func (c *chaos) shuffled(faults []fault) []fault {
	deck := slices.Clone(faults)
	c.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

func (c *chaos) weighted(faults []fault) (deck []fault) {
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	return c.shuffled(deck)
}

// round waits until events flow, injects up to four faults with different targets, and then heals them.
// It returns the rest of the deck.
func (c *chaos) round(deck []fault) (rest []fault) {
	started := time.Now()
	c.leader = c.findLeader()
	waited := time.Since(started)
	size, heals := 1+c.random.IntN(4), map[target]func(){}
	var names []string
	for _, f := range deck {
		if len(heals) == size || heals[f.target] != nil {
			rest = append(rest, f)
			continue
		}
		heals[f.target], names = f.inject(c), append(names, f.name)
		c.injected[f.name]++
		c.total++
		c.linger(200 * time.Millisecond)
	}
	c.linger(800 * time.Millisecond)
	for _, target := range slices.Sorted(maps.Keys(heals)) {
		heals[target]()
	}
	if c.random.IntN(3) == 0 {
		c.discard("too-large")
	}
	c.t.Logf("%d faults, %d events; flowing after %.1f s; %.1f s for: %s", c.total, c.written.Load(),
		waited.Seconds(), (time.Since(started) - waited).Seconds(), strings.Join(names, " + "))
	return rest
}

func (c *chaos) linger(atMost time.Duration) {
	time.Sleep(time.Duration(c.random.Int64N(int64(atMost))))
}

// requireRunning holds that no fault here is a reason for a copy to give up.
func (c *chaos) requireRunning() {
	c.t.Helper()
	for _, m := range c.members {
		if !m.Running() {
			require.Fail(c.t, "a copy has exited", "with code %d:\n%s", m.Wait(), m.Logs())
		}
	}
}

// findLeader waits for a copy, other than those given, that publishes events and confirms them.
func (c *chaos) findLeader(except ...*member) (leader *member) {
	c.t.Helper()
	published, confirmed := map[*member]float64{}, c.DB.ConfirmedLSN(c.Name)
	rig.Eventually(c.t, "a copy publishes", func() bool {
		c.requireRunning()
		for _, m := range c.members {
			if slices.Contains(except, m) {
				continue
			}
			count, found := m.Metric("cdc_relay_events_published_total")
			if before, known := published[m]; known && count > before {
				leader = m
			}
			if found {
				published[m] = count
			}
		}
		return leader != nil && c.DB.ConfirmedLSN(c.Name) > confirmed
	})
	return leader
}

// settle leaves only the dead letters that can never be published.
func (c *chaos) settle() {
	c.WaitConfirmed()
	rig.Eventually(c.t, "the dead letters that can heal are published", func() bool {
		c.discard("too-large")
		return c.letters("reason NOT IN ('malformed', 'invalid-topic')") == 0
	})
}
