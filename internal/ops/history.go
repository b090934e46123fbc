package ops

import (
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	dto "github.com/prometheus/client_model/go"
)

const (
	historySpan    = 15 * time.Minute
	historySpacing = time.Second
)

// Point is one moment in the charts. Rate and latency cover the time since the point before. Nil leaves a gap.
type Point struct {
	Time            time.Time `json:"time"`
	LagBytes        *int64    `json:"lag_bytes"`
	RetainedBytes   *int64    `json:"retained_wal_bytes"`
	EventsPerSecond *float64  `json:"events_per_second"`
	LatencySeconds  *float64  `json:"mean_latency_seconds"`

	walEnd       pglogrepl.LSN
	published    uint64
	latencyCount uint64
	latencySum   float64
}

// record adds the status to the history, and fills in the rates that the history gives.
func (m *Monitor) record(status *Status) {
	var histogram dto.Metric
	_ = m.latency.Write(&histogram) // never fails for a histogram
	point := Point{
		Time: status.Time, published: status.Published,
		latencyCount: histogram.GetHistogram().GetSampleCount(), latencySum: histogram.GetHistogram().GetSampleSum(),
	}
	if status.Statistics != nil && status.Slot != nil {
		point.walEnd, point.LagBytes, point.RetainedBytes = status.WALEnd, status.Slot.LagBytes, status.Slot.RetainedBytes
	}
	m.history = slices.DeleteFunc(m.history, func(old Point) bool { return point.Time.Sub(old.Time) > historySpan })
	if len(m.history) == 0 {
		m.history = append(m.history, point)
		return
	}
	if last := m.history[len(m.history)-1]; point.Time.Sub(last.Time) >= historySpacing {
		point.EventsPerSecond = new(float64(point.published-last.published) / point.Time.Sub(last.Time).Seconds())
		if events := point.latencyCount - last.latencyCount; events > 0 {
			point.LatencySeconds = new((point.latencySum - last.latencySum) / float64(events))
		}
		m.history = append(m.history, point)
	}

	first := slices.IndexFunc(m.history, func(old Point) bool { return old.walEnd != 0 && old.walEnd < point.walEnd })
	if first >= 0 {
		perSecond := float64(point.walEnd-m.history[first].walEnd) / point.Time.Sub(m.history[first].Time).Seconds()
		status.WALBytesPerSecond = &perSecond
		if status.WALLeftBytes != nil {
			status.WALLeftSeconds = new(float64(*status.WALLeftBytes) / perSecond)
		}
	}
}
