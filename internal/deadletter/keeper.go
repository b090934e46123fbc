package deadletter

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/jackc/pglogrepl"

	"cdc-relay/internal/config"
	"cdc-relay/internal/kafka"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// Options are what a Keeper works with.
type Options struct {
	Config   *config.Config
	Server   slot.Server
	SystemID string
	Producer *kafka.Producer
	Log      *slog.Logger
	// From is where the stream starts. Backfilled rows have the position just before it.
	From pglogrepl.LSN
	// Route routes a stored event again, and reports whether it gives a record.
	Route func(source *router.Source, record *router.Record) (bool, *kafka.Refusal)
	// ReadBackfill is set while a backfill is unfinished. It visits the rows that the feed is going to read.
	ReadBackfill func(ctx context.Context, visit func(context.Context, *router.Event) error) error
	// Parked counts new letters.
	Parked *atomic.Uint64
}

// Keeper is the leader's side of the dead letters. It stores what the producer could not publish, and hands letters
// back to the producer, in order, when their cause may have healed or an operator asks.
type Keeper struct {
	Options
	index     *index // belongs to Run
	replay    *replay
	numbering numbering

	mu    sync.Mutex // guards the store
	store *store     // nil while the table is unavailable

	unavailable atomic.Pointer[string]
	letters     atomic.Int64 // in the table or on their way there
	unrecorded  atomic.Int64 // published, but still parked according to the table
}

// Open reads the table, after recording the letters that the checkpoint says were released.
// Without the right to use the table, the Keeper gives the producer no room to park.
func Open(ctx context.Context, options Options, released []int64) (*Keeper, error) {
	k := &Keeper{Options: options, index: newIndex(), replay: newReplay(), numbering: numbering{step: 1}}
	err := k.open(ctx, released)
	if err == nil && k.store != nil && k.ReadBackfill != nil {
		err = k.renumber(ctx)
	}
	if err == nil {
		err = k.read(ctx, k.load)
	}
	if err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *Keeper) open(ctx context.Context, released []int64) error {
	ctx, cancel := context.WithTimeout(ctx, k.Config.StallTimeout)
	defer cancel()
	routing, err := routingDigest(k.Config)
	if err != nil {
		return err
	}
	conn, err := k.Server.Connect(ctx)
	if err != nil {
		return err
	}
	if err := Ensure(ctx, conn); err != nil {
		slot.Close(conn)
		if errors.Is(err, ErrUnavailable) {
			k.unavailable.Store(new(err.Error()))
			return nil
		}
		return err
	}
	k.mu.Lock()
	k.store = &store{conn: conn, relay: k.Config.Name, slot: k.Config.Slot, systemID: k.SystemID, routing: routing}
	k.mu.Unlock()
	return k.use(ctx, "read", func(ctx context.Context, s *store) error {
		err := s.fence(ctx)
		if err == nil && len(released) > 0 {
			err = s.markReleased(ctx, released)
		}
		if err == nil {
			err = s.adopt(ctx)
		}
		if err == nil {
			err = s.purge(ctx)
		}
		if err == nil {
			err = k.reroute(ctx, s)
		}
		return err
	})
}

// read gives the producer its room, if the table could be opened.
func (k *Keeper) read(ctx context.Context, load func(*storedRow) error) error {
	if k.store == nil {
		return nil
	}
	err := k.use(ctx, "read", func(ctx context.Context, s *store) error { return s.scan(ctx, k.From-1, load) })
	if err == nil {
		k.unavailable.Store(nil)
		k.Producer.Hold(kafka.NoKey, 0, k.Config.MaxDeadLetters, int64(k.Config.MaxDeadLetterSize))
	}
	return err
}

func (k *Keeper) load(row *storedRow) error {
	if row.format > Format {
		return fmt.Errorf("dead letter %d is in format %d, from a newer release", row.id, row.format)
	}
	if row.position.CommitLSN >= k.From {
		k.replay.streamed[row.position] = struct{}{}
	} else if row.position.CommitLSN == k.From-1 && len(row.digest) == sha256.Size {
		k.replay.backfilled[[sha256.Size]byte(row.digest)]++
	}
	if !row.parked {
		return nil
	}
	why := cause{string(row.topic), kafka.Reason(row.reason)}
	l := &letter{id: row.id, position: row.position, size: row.size, key: kafka.KeyOf(row.topic, row.key), cause: unique.Make(why)}
	if why.reason == kafka.TopicMissing || why.reason == kafka.TopicForbidden {
		k.Producer.Overdue(why.topic)
	}
	k.index.add(l)
	k.letters.Add(1)
	k.Producer.Hold(kafka.NoKey, 0, -1, -l.size)
	k.replay.ahead, k.replay.unheld[l.id] = append(k.replay.ahead, l), struct{}{}
	return nil
}

// Close ends the connection. Run must have returned.
func (k *Keeper) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.store != nil {
		slot.Close(k.store.conn)
	}
}

// Unavailable gives the grant that is missing, or "".
func (k *Keeper) Unavailable() string {
	if reason := k.unavailable.Load(); reason != nil {
		return *reason
	}
	return ""
}

// HasLetters reports whether any event is parked.
func (k *Keeper) HasLetters() bool { return k.letters.Load() > 0 }

// RecordReleased notes letters in the table once a checkpoint has made their publishing final.
func (k *Keeper) RecordReleased(ctx context.Context, ids []int64) error {
	defer k.unrecorded.Add(-int64(len(ids)))
	return k.use(ctx, "update", func(ctx context.Context, s *store) error { return s.markReleased(ctx, ids) })
}

func (k *Keeper) use(ctx context.Context, verb string, work func(context.Context, *store) error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, k.Config.StallTimeout)
	defer cancel()
	if err := work(ctx, k.store); err != nil {
		return fmt.Errorf("%s %s: %w", verb, Table, err)
	}
	return nil
}

// Run works until ctx ends or the table fails.
func (k *Keeper) Run(ctx context.Context) error {
	if err := k.awaitAccess(ctx); err != nil {
		return err
	}
	requests, probes, purges := time.NewTicker(time.Second), time.NewTicker(firstProbe), time.NewTicker(10*time.Minute)
	defer requests.Stop()
	defer probes.Stop()
	defer purges.Stop()
	for err := k.takeRequests(ctx); ; {
		if err == nil {
			err = k.round(ctx)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-k.Producer.ParkingChanged():
		case <-requests.C:
			if len(k.index.letters) > 0 {
				err = k.takeRequests(ctx)
			}
		case now := <-probes.C:
			k.index.probe(now)
		case <-purges.C:
			err = k.use(ctx, "purge", func(ctx context.Context, s *store) error { return s.purge(ctx) })
		}
	}
}

// awaitAccess tries the table again for as long as something is held up, so that a grant needs no restart.
func (k *Keeper) awaitAccess(ctx context.Context) error {
	for k.Unavailable() != "" {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(firstProbe):
		}
		if troubles, _ := k.Producer.Troubles(); len(troubles) == 0 {
			continue
		}
		err := k.open(ctx, nil)
		if err == nil {
			err = k.read(ctx, func(*storedRow) error { return errors.New("it has rows that must be read before the stream") })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
