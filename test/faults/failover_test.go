//go:build full

package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

var synchronizing = map[string]string{"sync_replication_slots": "on"}

// waitSynchronized waits until the standby's copy of the slot would survive a promotion.
func (p *pair) waitSynchronized() {
	standby := p.standby.Database(p.t, p.DB.Name)
	rig.Eventually(p.t, "the standby has the slot", func() bool {
		p.DB.Exec("SELECT pg_log_standby_snapshot()") // or the slot would move only every 15 seconds
		return rig.Value[bool](standby, "SELECT count(*) > 0 FROM pg_replication_slots WHERE slot_name = $1 AND synced AND NOT temporary", p.Name)
	})
}

func TestFullAPromotionWithASynchronizedSlotLosesNothing(t *testing.T) {
	for _, c := range []struct {
		version    int
		mode       mode
		oneAddress bool
	}{{17, atLeastOnce, false}, {17, exactlyOnce, true}, {18, atLeastOnce, true}, {18, exactlyOnce, false}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			p := startPair(t, c.version, synchronizing)
			p.DB.Exec("ALTER SYSTEM SET synchronized_standby_slots = 'standby'")
			p.DB.Exec("SELECT pg_reload_conf()")
			address := rig.StartProxy(t, p.primary.Addr)
			if c.oneAddress {
				p.PostgresURL = rig.PostgresURL("postgres", address.Addr, p.DB.Name)
			}
			copies := []*rig.Relay{p.StartStreaming(c.mode.flags()...), p.Start(c.mode.flags()...)}
			stop := p.load(*seed, 1000)
			p.commit(burst{key: ordinaryKeys, form: asMalformed})
			p.waitSynchronized()
			p.WaitConfirmed()

			// What the primary commits from here on dies with it, and so must never reach Kafka.
			p.standby.Stop(rig.Fast)
			p.commit(burst{key: ordinaryKeys + 1})
			time.Sleep(500 * time.Millisecond)
			p.primary.Stop(rig.Immediate)
			stop()
			p.standby.Start()
			address.SetTarget(p.standby.Addr)
			p.promote()

			for key := range 10 {
				p.commit(burst{key: key, count: 10})
			}
			require.Equal(t, 1, p.require(c.mode).parked)
			require.True(t, copies[0].Running() && copies[1].Running())
		})
	}
}

// The old primary's last positions hold other events on the new one, so resuming from the checkpoint would skip them.
func TestFullAPromotionBehindKafkaSkipsNothingNew(t *testing.T) {
	t.Parallel()
	const erased = 5000
	p := startPair(t, 18, synchronizing)
	relay := p.StartStreaming(exactlyOnce.flags()...)
	p.commit(burst{})
	p.waitSynchronized()
	p.standby.Stop(rig.Fast)
	p.commit(burst{key: 1, count: erased})
	p.WaitConfirmed()
	p.primary.Stop(rig.Immediate)
	p.standby.Start()
	p.promote()

	p.commit(burst{count: 10})
	p.WaitConfirmed()
	p.waitStable()
	want := verdict{committed: rig.Value[int](p.DB, "SELECT sum(count) FROM commits"), invented: erased}
	require.Equal(t, want.String(), p.check(exactlyOnce).String())
	relay.WaitLog("WARN", "synchronized_standby_slots")
}
