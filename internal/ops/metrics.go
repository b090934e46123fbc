package ops

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"cdc-relay/internal/relay"
)

const metricPrefix = "cdc_relay_"

func newLatencyHistogram() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    metricPrefix + "publish_latency_seconds",
		Help:    "Time from an event's commit to Kafka's acknowledgement.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800},
	})
}

// Registry returns the relay's metrics, each labelled with its name, and those of the process.
func (m *Monitor) Registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	prometheus.WrapRegistererWith(prometheus.Labels{"relay": m.cfg.Name}, registry).MustRegister(m.latency, collector{m})
	return registry
}

// collector makes each scrape from a fresh observation, so no value outlives its source.
type collector struct{ *Monitor }

// Describe sends nothing, as the set of metrics depends on what can be read.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	status, out := c.Status(context.Background()), scrape(metrics)
	out.gauge("build_info", "The binary's version, as labels.", 1,
		"version", c.build.Version, "revision", c.build.Revision, "goversion", c.build.GoVersion)
	out.gauge("ready", "1 if /readyz succeeds.", oneIf(status.Ready))
	out.activity(status.state)
	out.database(status.SlotReport)
	optional(out, "oldest_unpublished_age_seconds", "Age of the oldest event that is neither in Kafka nor parked.", status.OldestUnpublishedSeconds)
	optional(out, "pending_events", "Estimated events that are neither in Kafka nor parked.", status.PendingEvents)
	if c.cfg.HeartbeatInterval > 0 {
		out.gauge("heartbeat_interval_seconds", "Configured time between heartbeats.", c.cfg.HeartbeatInterval.Seconds())
	}
	optional(out, "heartbeat_age_seconds", "Time since the leader's latest heartbeat was confirmed.", status.HeartbeatAgeSeconds)
	for protection, fix := range status.MissingProtections {
		out.gauge("protection_missing", "1 if the relay runs without this protection.", oneIf(fix != ""), "protection", protection)
	}
}

type scrape chan<- prometheus.Metric

func (out scrape) activity(state relay.State) {
	for _, role := range []relay.Role{relay.Connecting, relay.Standby, relay.Leader, relay.Halted} {
		out.gauge("role", "1 for the role that this copy has.", oneIf(role == state.Role), "role", string(role))
	}
	out.counter("events_published_total", "Events that Kafka has acknowledged.", state.Published)
	out.counter("published_bytes_total", "Bytes of events that Kafka has acknowledged.", state.PublishedBytes)
	out.counter("events_parked_total", "Events stored as dead letters.", state.Parked)
	out.counter("ignored_messages_total", "Messages with the prefix outbox that were ignored because messages are off.", state.IgnoredMessages)
	for _, cause := range relay.Causes {
		present := slices.ContainsFunc(state.Problems, func(p relay.Problem) bool { return p.Cause == cause })
		out.gauge("problem", "1 while this cause keeps events from flowing.", oneIf(present), "cause", string(cause))
		out.counter("errors_total", "Errors, by cause.", state.Errors[cause], "cause", string(cause))
	}
	if leading := state.Leading; leading != nil {
		out.gauge("in_flight_events", "Events read but not yet acknowledged.", float64(leading.EventsInFlight))
		out.gauge("in_flight_bytes", "Bytes read but not yet acknowledged.", float64(leading.BytesInFlight))
		if state.LastHeartbeat.After(leading.Since) {
			out.gauge("heartbeat_round_trip_seconds", "Time from the latest heartbeat's commit to its confirmation.", state.HeartbeatRoundTrip.Seconds())
		}
	}
}

func (out scrape) database(report SlotReport) {
	out.gauge("postgres_up", "1 if the slot's statistics could be read.", oneIf(report.Statistics != nil))
	if report.Statistics == nil {
		return
	}
	out.counter("wal_written_bytes_total", "WAL that the whole server has written.", uint64(report.WALEnd))
	optional(out, "dead_letters", "Events that are parked now, with those that wait behind them.", report.DeadLetters)
	optional(out, "dead_letter_bytes", "Size of the events that are parked now.", report.DeadLetterBytes)
	writerAge := new(0.0)
	if report.OldestWriter != nil {
		writerAge = report.OldestWriter.AgeSeconds
	}
	optional(out, "oldest_transaction_age_seconds", "Age of the oldest open writing transaction, which pins the slot's WAL.", writerAge)
	if health := report.Slot; health != nil {
		out.gauge("slot_active", "1 if some client streams from the slot.", oneIf(health.Active))
		out.gauge("slot_lost", "1 if PostgreSQL has invalidated the slot.", oneIf(health.Lost))
		optional(out, "slot_lag_bytes", "WAL written past the slot's confirmed position.", health.LagBytes)
		optional(out, "slot_retained_wal_bytes", "WAL that the slot keeps on disk.", health.RetainedBytes)
		optional(out, "slot_wal_left_bytes", "WAL left before the slot is invalidated or wal-budget is spent.", report.WALLeftBytes)
	}
}

func optional[T int64 | float64](out scrape, name, help string, value *T) {
	if value != nil {
		out.gauge(name, help, float64(*value))
	}
}

func (out scrape) gauge(name, help string, value float64, labels ...string) {
	out.send(prometheus.GaugeValue, name, help, value, labels)
}

func (out scrape) counter(name, help string, value uint64, labels ...string) {
	out.send(prometheus.CounterValue, name, help, float64(value), labels)
}

// send takes the labels as alternating names and values.
func (out scrape) send(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for pair := range slices.Chunk(pairs, 2) {
		labels[pair[0]] = pair[1]
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, labels), kind, value)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
