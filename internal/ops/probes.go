package ops

import (
	"fmt"
	"sync"
	"time"

	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
	"cdc-relay/slot"
)

// probes judges liveness and readiness. It makes no query, so a slow database never makes a probe time out.
type probes struct {
	cfg *config.Config

	mu         sync.Mutex
	settled    uint64    // events published or parked, when last seen
	settledAt  time.Time // when it was last seen to rise
	orphanedAt time.Time // since when this copy has claimed to stream from a slot that nobody holds
}

// notReady says why this copy is not doing its part, or "" if it is.
func (p *probes) notReady(now time.Time, state relay.State) string {
	settledAt := p.noteProgress(now, state.Published+state.Parked)
	switch {
	case state.Role == relay.Standby:
		return "" // or a rolling update would wait for the old leader, which waits for the update
	case len(state.Problems) > 0:
		return state.Problems[0].Message
	case state.Leading == nil || state.Role != relay.Leader:
		return string(state.Role)
	}

	// Heartbeats queue behind a backlog, so events that get through count as progress too.
	patience, waitingSince, awaited := lateAfter, state.Leading.OldestUnpublished, "event"
	if p.cfg.HeartbeatInterval > 0 && !state.Leading.Backfilling {
		patience, waitingSince, awaited = heartbeatPatience(p.cfg.HeartbeatInterval), lastSignOfLife(state), "event or heartbeat"
	}
	if waited := min(now.Sub(waitingSince), now.Sub(settledAt), now.Sub(state.Leading.Since)); !waitingSince.IsZero() && waited > patience {
		return fmt.Sprintf("no %s has come through for %v", awaited, waited.Round(time.Second))
	}
	return ""
}

// heartbeatPatience allows for two missed beats, and for the checkpoint that precedes each confirmation.
func heartbeatPatience(interval time.Duration) time.Duration { return 3*interval + 5*time.Second }

// lastSignOfLife is the leader's latest heartbeat, or the start of its term if that is later.
func lastSignOfLife(state relay.State) time.Time {
	if state.LastHeartbeat.After(state.Leading.Since) {
		return state.LastHeartbeat
	}
	return state.Leading.Since
}

func (p *probes) noteProgress(now time.Time, settled uint64) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if settled > p.settled {
		p.settled, p.settledAt = settled, now
	}
	return p.settledAt
}

func (p *probes) noteSlot(now time.Time, state relay.State, statistics *slot.Statistics) {
	orphaned := state.Leading != nil && !state.Leading.Backfilling && len(state.Problems) == 0 &&
		statistics != nil && statistics.Slot != nil && !statistics.Slot.Active
	p.mu.Lock()
	defer p.mu.Unlock()
	if !orphaned {
		p.orphanedAt = time.Time{}
	} else if p.orphanedAt.IsZero() {
		p.orphanedAt = now
	}
}

// needsRestart says why a restart would help, or "". The relay outlasts outages by itself, and a halt would only
// recur. That leaves a relay that has failed to notice, long past its own deadline, that its stream is gone.
func (p *probes) needsRestart(now time.Time) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if stuck := now.Sub(p.orphanedAt); !p.orphanedAt.IsZero() && stuck > 3*p.cfg.StallTimeout+2*sampleEvery {
		return fmt.Sprintf("this copy believes that it streams, but nobody has held the slot for %v", stuck.Round(time.Second))
	}
	return ""
}
