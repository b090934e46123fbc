package deadletter

import (
	"context"
	"unique"

	"cdc-relay/internal/kafka"
	"cdc-relay/router"
)

const (
	maxRetriesPerRound = 2000
	maxRetryBytes      = 4 << 20
	// MaxUnrecorded keeps the list of released letters, and so a checkpoint, within the 1 MB that a topic takes by default.
	MaxUnrecorded = 80_000
	// maxLoggedPerRound keeps a flood of dead letters from becoming a flood of log lines.
	maxLoggedPerRound = 5
)

// round stores what the producer has parked, and only then releases what is ready, so that no letter is released
// ahead of an earlier event of its key.
func (k *Keeper) round(ctx context.Context) error {
	parked, delivered, horizon := k.Producer.Collect()
	if len(delivered) > 0 {
		letters := make([]*letter, len(delivered))
		for i, id := range delivered {
			letters[i] = k.index.letters[id]
		}
		k.unrecorded.Add(int64(len(letters)))
		k.forget(letters)
		k.index.healed(letters)
		k.Log.Info("dead letters published", "count", len(letters))
	}
	if err := k.park(ctx, parked); err != nil {
		return err
	}
	allowed := MaxUnrecorded - int(k.unrecorded.Load()) - k.index.lettersInFlight
	return k.release(ctx, k.index.take(horizon, min(allowed, maxRetriesPerRound), maxRetryBytes))
}

// NeedsCheckpoint reports whether no more letters are released until a checkpoint has been written.
func (k *Keeper) NeedsCheckpoint() bool { return k.unrecorded.Load() >= MaxUnrecorded }

// forget frees the room of letters, and the keys of those that the producer has not taken.
func (k *Keeper) forget(letters []*letter) {
	k.index.remove(letters...)
	k.letters.Add(-int64(len(letters)))
	for _, l := range letters {
		if !l.inFlight {
			k.unhold(l)
		}
		if !l.discarded {
			k.Producer.Hold(kafka.NoKey, 0, 1, l.size)
		}
	}
}

func (k *Keeper) park(ctx context.Context, parked []kafka.Parked) error {
	var changed []kafka.Parked
	var discarded []*letter
	for _, event := range parked {
		old := k.index.letters[event.Letter]
		if old == nil {
			changed = append(changed, event)
			k.letters.Add(1)
			continue
		}
		k.index.remove(old)
		again := newLetter(old.id, event)
		again.due, again.asked = old.due, old.due && old.asked // an attempt that began before the request does not count
		k.index.add(again)
		if again.discarded = old.discarded; again.discarded {
			discarded = append(discarded, again)
		} else if old.asked && !again.asked || again.cause != old.cause || again.key != old.key {
			changed = append(changed, event)
		}
	}
	if len(discarded) > 0 {
		k.forget(discarded)
	}
	if len(changed) > 0 {
		var ids []int64
		err := k.use(ctx, "write", func(ctx context.Context, s *store) (err error) {
			ids, err = s.write(ctx, changed)
			return err
		})
		if err != nil {
			return err
		}
		k.remember(ids, changed)
	}
	if len(parked) > 0 {
		k.Producer.Settle(parked)
	}
	return nil
}

func (k *Keeper) remember(ids []int64, events []kafka.Parked) {
	logged := 0
	for i, event := range events {
		if event.Letter != 0 {
			continue
		}
		k.index.add(newLetter(ids[i], event))
		k.Parked.Add(1)
		if event.Reason != kafka.Waiting && logged < maxLoggedPerRound {
			logged++
			k.Log.Warn("event parked as a dead letter", "letter", ids[i], "event_id", string(event.ID[:min(len(event.ID), 100)]),
				"topic", string(event.Topic), "reason", event.Reason, "detail", event.Detail)
		}
	}
}

func newLetter(id int64, event kafka.Parked) *letter {
	return &letter{id: id, position: event.Source.Position, size: int64(len(event.Source.Data)), key: event.Key,
		cause: unique.Make(cause{string(event.Topic), event.Reason})}
}

func (k *Keeper) release(ctx context.Context, letters []*letter) error {
	if len(letters) == 0 {
		return nil
	}
	ids := make([]int64, len(letters))
	for i, l := range letters {
		ids[i] = l.id
	}
	var sources map[int64]*router.Source
	err := k.use(ctx, "read", func(ctx context.Context, s *store) (err error) {
		sources, err = Sources(ctx, s.conn, ids)
		return err
	})
	if err != nil {
		return err
	}

	var retries []kafka.Retry
	var discarded []*letter // since the last look at the requests
	var record router.Record
	for _, l := range letters {
		if source := sources[l.id]; source != nil {
			retries = append(retries, kafka.NewRetry(l.id, l.key, &record, source, k.route(source, &record)))
		} else {
			discarded = append(discarded, l)
		}
	}
	k.Producer.Release(retries)
	for _, l := range discarded { // only now, or a new event could pass the retries of its key
		k.Producer.Hold(l.key, -1, 0, 0)
	}
	k.forget(discarded)
	return nil
}

func (k *Keeper) takeRequests(ctx context.Context) error {
	var requests map[int64]bool
	err := k.use(ctx, "read", func(ctx context.Context, s *store) (err error) {
		requests, err = s.takeRequests(ctx)
		return err
	})
	var discarded []*letter
	for id, stillParked := range requests {
		switch l := k.index.letters[id]; {
		case l == nil:
		case stillParked:
			l.asked = true
			k.index.makeDue(l)
		case l.inFlight && !l.discarded:
			l.discarded = true
			k.Producer.Discard(id, l.size)
		case !l.inFlight:
			discarded = append(discarded, l)
		}
	}
	k.forget(discarded)
	return err
}
