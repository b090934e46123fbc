package ops

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/prometheus/client_golang/prometheus"

	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
	"cdc-relay/slot"
)

const (
	queryTimeout = 3 * time.Second
	// Requests this close together share one query, so that no client can load the database.
	reuseFor = 200 * time.Millisecond
	// sampleEvery keeps the charts and the backlog's marks going while nobody asks.
	sampleEvery = 10 * time.Second
)

// Sources are the places that a Monitor reads.
type Sources struct {
	State    func() relay.State
	Database func(context.Context) (SlotReport, error)
}

// Monitor observes one copy of the relay. It queries the database when it is asked, and seldom otherwise.
type Monitor struct {
	cfg     *config.Config
	build   Build
	sources Sources
	latency prometheus.Histogram
	probes  probes

	mu      sync.Mutex // guards all below, and is held during queries
	latest  *Status
	backlog backlog
	density density
	history []Point
	writer  sighting
	// clockOffset is how far the database's clock, which dates the commits, is ahead of this one.
	clockOffset time.Duration
}

// NewMonitor returns a monitor that has not observed anything yet.
func NewMonitor(cfg *config.Config, build Build, sources Sources) *Monitor {
	return &Monitor{cfg: cfg, build: build, sources: sources, latency: newLatencyHistogram(), probes: probes{cfg: cfg}}
}

// ObserveLatency records the time from one event's commit to its acknowledgement.
func (m *Monitor) ObserveLatency(seconds float64) { m.latency.Observe(max(seconds, 0)) }

// Run samples until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for {
		m.Status(ctx)
		select {
		case <-ctx.Done():
			return
		case <-time.After(sampleEvery):
		}
	}
}

// Status observes the relay and its database. The result is shared, and must not be changed.
func (m *Monitor) Status(ctx context.Context) *Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.latest != nil && time.Since(m.latest.Time) < reuseFor {
		return m.latest
	}
	// Others wait for this answer too, so one client that hangs up must not spoil it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
	defer cancel()

	status := &Status{Name: m.cfg.Name, SlotName: m.cfg.Slot, Build: m.build}
	var err error
	if status.SlotReport, err = m.sources.Database(ctx); err != nil {
		status.DatabaseError = err.Error()
	} else {
		m.clockOffset = time.Until(status.Now)
	}
	state := m.sources.State()
	status.Time = time.Now()
	status.addState(state)
	if status.Statistics != nil {
		m.writer.date(status.OldestWriter, status.Time)
	}
	m.estimateBacklog(status, state.Leading)
	if leading := state.Leading; leading != nil && !leading.OldestUnpublished.IsZero() {
		status.OldestUnpublishedSeconds = new(max(status.Time.Add(m.clockOffset).Sub(leading.OldestUnpublished).Seconds(), 0))
	}
	if state.Leading != nil && !state.Leading.Backfilling && m.cfg.HeartbeatInterval > 0 {
		status.HeartbeatAgeSeconds = new(status.Time.Sub(lastSignOfLife(state)).Seconds())
	}
	m.record(status)
	m.probes.noteSlot(status.Time, state, status.Statistics)
	status.judge(state, m.probes.notReady(status.Time, state))
	m.latest = status
	return status
}

// estimateBacklog covers what this copy has not read, and adds what it holds in flight.
func (m *Monitor) estimateBacklog(status *Status, leading *relay.Leading) {
	if status.Statistics == nil || status.Slot == nil || status.Slot.Lost {
		return
	}
	position, err := pglogrepl.ParseLSN(status.Slot.Confirmed)
	if err != nil {
		return // the slot is still being created
	}
	m.backlog.add(mark{status.Time, status.WALEnd, status.Inserts}, position)
	var inFlight float64
	if leading != nil {
		position, inFlight = max(position, leading.Received), float64(leading.EventsInFlight)
		m.density.add(leading.Received, float64(status.Published+status.Parked)+inFlight)
	}

	messages := m.cfg.MessagePrefix != "" || m.cfg.Connect != nil
	if age, known := m.backlog.ageAfter(position, messages); known {
		status.OldestUnpublishedSeconds = new(age.Seconds())
	}
	unread, known := m.backlog.rowsAfter(position)
	known = known && (!messages || position >= status.WALEnd) // messages are not counted among the rows
	if perByte, seen := m.density.eventsPerByte(); seen && !known && position < status.WALEnd {
		unread, known = max(unread, perByte*float64(status.WALEnd-position)), true
	}
	if known {
		status.PendingEvents = new(math.Round(inFlight + unread))
	}
}

// sighting is when a transaction was first seen to be the oldest.
type sighting struct {
	xid uint32
	at  time.Time
}

// date gives a transaction whose start the role may not see the time for which it is known to have been open.
func (s *sighting) date(writer *slot.OpenTransaction, now time.Time) {
	switch {
	case writer == nil || writer.AgeSeconds != nil:
	case writer.XID == s.xid:
		writer.AgeSeconds = new(now.Sub(s.at).Seconds())
	default:
		*s = sighting{writer.XID, now}
	}
}

// density is the number of events per byte in the WAL that this copy has lately read.
type density struct {
	position      pglogrepl.LSN
	total         float64
	events, bytes float64
}

func (d *density) add(position pglogrepl.LSN, total float64) {
	const memory = 0.9
	if d.position != 0 && position > d.position {
		d.events = memory*d.events + max(total-d.total, 0)
		d.bytes = memory*d.bytes + float64(position-d.position)
	}
	d.position, d.total = position, total
}

func (d *density) eventsPerByte() (float64, bool) { return d.events / d.bytes, d.bytes > 0 }

// History returns the points of the status page's charts, oldest first.
func (m *Monitor) History() []Point {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.history)
}
