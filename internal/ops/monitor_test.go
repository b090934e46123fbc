package ops

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"

	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
	"cdc-relay/slot"
)

// world is a relay and its database, under synctest's clock.
type world struct {
	*Monitor
	state                 relay.State
	walEnd, confirmed     pglogrepl.LSN
	inserts               int64
	skew                  time.Duration
	unreachable, slotIdle bool
}

func inWorld(t *testing.T, role relay.Role, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{state: relay.State{Role: role}, walEnd: 1000, confirmed: 1000}
		if role == relay.Leader {
			w.state.Leading = &relay.Leading{Since: time.Now(), Received: 1000}
		}
		w.Monitor = NewMonitor(config.Default(), Build{}, Sources{
			State: func() relay.State { return w.state },
			Database: func(context.Context) (report SlotReport, err error) {
				if w.unreachable {
					return report, errors.New("connection refused")
				}
				lag := int64(w.walEnd - w.confirmed)
				report.addStatistics(&slot.Statistics{
					Now: time.Now().Add(w.skew), WALEnd: w.walEnd, Inserts: w.inserts,
					Slot: &slot.Health{Active: !w.slotIdle, Confirmed: w.confirmed.String(), LagBytes: &lag, RetainedBytes: &lag},
				}, w.cfg.WALBudget)
				return report, nil
			},
		})
		w.Status(t.Context())
		test(t, w)
	})
}

// pass lets ten seconds go by so many times, with 1,000 bytes of WAL and so many rows in each.
func (w *world) pass(times int, rows int64) (status *Status) {
	for range times {
		time.Sleep(10 * time.Second)
		w.walEnd, w.inserts = w.walEnd+1000, w.inserts+rows
		status = w.Status(context.Background())
	}
	return status
}

func (w *world) get(path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	w.Routes().ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
	return response
}

func TestStandbySeesTheBacklogThroughALongOutage(t *testing.T) {
	inWorld(t, relay.Standby, func(t *testing.T, w *world) {
		status := w.pass(6, 0)
		require.Zero(t, *status.OldestUnpublishedSeconds, "other tables' WAL holds no event")
		require.Equal(t, Standby, status.Condition)

		status = w.pass(3*maxMarks, 7)
		require.InEpsilon(t, 3*maxMarks*10, *status.OldestUnpublishedSeconds, 0.005)
		require.InDelta(t, 3*maxMarks*7, *status.PendingEvents, 0)
		require.Equal(t, Behind, status.Condition)
		require.True(t, status.Ready)
		require.Len(t, w.backlog.marks, maxMarks)

		w.confirmed = w.walEnd - 1500*1000
		status = w.pass(1, 7)
		require.InEpsilon(t, 15_000, *status.OldestUnpublishedSeconds, 0.01)
		require.InDelta(t, 1501*7, *status.PendingEvents, 1)

		w.inserts = 0 // pg_stat_reset
		require.InDelta(t, 1501*7, *w.pass(1, 0).PendingEvents, 1)

		w.confirmed = w.walEnd + 1000
		status = w.pass(1, 7)
		require.Zero(t, *status.OldestUnpublishedSeconds)
		require.Zero(t, *status.PendingEvents)
	})
}

func TestAnyUnconfirmedWALMayHoldAMessage(t *testing.T) {
	inWorld(t, relay.Connecting, func(t *testing.T, w *world) {
		w.cfg.MessagePrefix = "outbox"
		status := w.pass(6, 0)
		require.InDelta(t, 50, *status.OldestUnpublishedSeconds, 0)
		require.Nil(t, status.PendingEvents, "a copy that has never read cannot count messages")
	})
}

func TestAgeFollowsTheDatabasesClock(t *testing.T) {
	inWorld(t, relay.Leader, func(t *testing.T, w *world) {
		w.skew = -time.Hour
		w.state.Leading.OldestUnpublished = time.Now().Add(w.skew)
		require.InDelta(t, 20, *w.pass(2, 1).OldestUnpublishedSeconds, 0)
		w.unreachable = true
		require.InDelta(t, 30, *w.pass(1, 1).OldestUnpublishedSeconds, 0)
	})
}

func TestBudgetCountsDown(t *testing.T) {
	inWorld(t, relay.Standby, func(t *testing.T, w *world) {
		require.Nil(t, w.pass(1, 0).WALLeftBytes)
		w.cfg.WALBudget = 10_000
		status := w.pass(3, 0)
		require.EqualValues(t, 6000, *status.WALLeftBytes)
		require.InDelta(t, 60, *status.WALLeftSeconds, 0)
		require.Zero(t, *w.pass(10, 0).WALLeftBytes)
	})
}

func TestReadinessFollowsProgress(t *testing.T) {
	inWorld(t, relay.Leader, func(t *testing.T, w *world) {
		require.True(t, w.pass(3, 0).Ready)
		require.Equal(t, Stalled, w.pass(1, 0).Condition)
		require.Equal(t, "no event or heartbeat has come through for 40s\n", w.get("/readyz").Body.String())
		require.Equal(t, http.StatusOK, w.get("/healthz").Code)

		w.state.Published++
		require.Equal(t, http.StatusOK, w.get("/readyz").Code, "heartbeats wait behind a backlog")
		require.False(t, w.pass(4, 0).Ready)
		w.state.LastHeartbeat = time.Now()
		require.Equal(t, http.StatusOK, w.get("/readyz").Code)

		w.cfg.HeartbeatInterval = 0
		require.True(t, w.pass(10, 0).Ready, "a quiet outbox without heartbeats")
		w.state.Leading.OldestUnpublished = time.Now()
		require.False(t, w.pass(4, 0).Ready)
	})
}

func TestLivenessFailsOnlyForALeaderThatMissesItsLostStream(t *testing.T) {
	inWorld(t, relay.Leader, func(t *testing.T, w *world) {
		w.slotIdle = true
		w.pass(12, 0)
		require.Equal(t, http.StatusOK, w.get("/healthz").Code)
		w.pass(12, 0)
		require.Equal(t, http.StatusServiceUnavailable, w.get("/healthz").Code)
		w.state.Problems = []relay.Problem{{Cause: relay.CauseKafka}}
		w.pass(1, 0)
		require.Equal(t, http.StatusOK, w.get("/healthz").Code)
	})
}
