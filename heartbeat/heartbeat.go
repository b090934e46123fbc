// Package heartbeat commits beats into the WAL, and times each until the relay has confirmed a position past it.
//
// A beat is a transaction that only takes an id. It needs no table and no grant, other slots do not see it, and it
// keeps the slot of a silent server moving.
package heartbeat

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/slot"
)

// Heart writes and times beats. The zero value is ready, and safe for concurrent use.
type Heart struct {
	mu        sync.Mutex
	pending   pglogrepl.LSN // of the oldest beat that is not confirmed, or 0; later ones are not timed
	sentAt    time.Time
	confirmed pglogrepl.LSN
	last      time.Time
	roundTrip time.Duration
}

// Beat commits one beat.
func (h *Heart) Beat(ctx context.Context, db slot.Querier) error {
	sentAt := time.Now()
	lsn, err := Write(ctx, db)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pending == 0 {
		h.pending, h.sentAt = lsn, sentAt
		h.complete()
	}
	return nil
}

// Write commits a beat, and returns a position before the end of its commit record and after all earlier commits.
func Write(ctx context.Context, db slot.Querier) (pglogrepl.LSN, error) {
	var lsn pglogrepl.LSN
	if err := db.QueryRow(ctx, `SELECT pg_current_wal_insert_lsn()::text, pg_current_xact_id()::text`).Scan(&lsn, nil); err != nil {
		return 0, fmt.Errorf("write a heartbeat: %w", err)
	}
	return lsn, nil
}

// Confirmed notes how far the relay has confirmed.
func (h *Heart) Confirmed(lsn pglogrepl.LSN) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.confirmed = lsn
	h.complete()
}

func (h *Heart) complete() {
	if h.pending != 0 && h.confirmed > h.pending {
		h.pending, h.last = 0, time.Now()
		h.roundTrip = h.last.Sub(h.sentAt)
	}
}

// Forget drops the positions of an earlier stream, which may have been on another timeline.
func (h *Heart) Forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending, h.confirmed = 0, 0
}

// Last returns when the latest beat was confirmed and how long that took, or zeros.
func (h *Heart) Last() (time.Time, time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last, h.roundTrip
}
