package deadletter

import (
	"crypto/sha256"
	"sync"

	"cdc-relay/router"
)

// replay knows the events that are in the table already and will be read again. Apart from unheld, it belongs to the
// goroutine that calls Has and Pass.
type replay struct {
	streamed   map[router.Position]struct{}
	backfilled map[[sha256.Size]byte]int // by content, since rows that sort alike may change places
	// ahead are the letters that the feed has not come to, in order. They hold no key yet: an earlier event of it would
	// need room to wait in, and they could not be released to make that room.
	ahead []*letter

	mu     sync.Mutex
	unheld map[int64]struct{} // those of ahead that have not been discarded
}

func newReplay() *replay {
	return &replay{streamed: map[router.Position]struct{}{}, backfilled: map[[sha256.Size]byte]int{}, unheld: map[int64]struct{}{}}
}

// Has reports whether the event was parked before this leader started. It is then not published from the stream,
// whether it is still parked, released or discarded. The feed calls it for every event, in order.
func (k *Keeper) Has(source *router.Source) bool {
	k.reach(source.Position)
	r := k.replay
	if source.CommitLSN >= k.From {
		_, has := r.streamed[source.Position]
		return has
	}
	if len(r.backfilled) == 0 {
		return false
	}
	digest := sha256.Sum256(source.Data)
	if r.backfilled[digest] == 0 {
		return false
	}
	r.backfilled[digest]--
	return true
}

// Pass says that the feed has no more events up to the position.
func (k *Keeper) Pass(position router.Position) {
	k.reach(position)
	k.Producer.Pass(position)
}

// reach makes the letters up to the position hold their keys, and lets them be released.
func (k *Keeper) reach(position router.Position) {
	for r := k.replay; len(r.ahead) > 0 && r.ahead[0].position.Compare(position) <= 0; {
		l := r.ahead[0]
		r.ahead[0], r.ahead = nil, r.ahead[1:]
		r.mu.Lock()
		if _, parked := r.unheld[l.id]; parked {
			delete(r.unheld, l.id)
			k.Producer.Hold(l.key, 1, 0, 0)
		}
		r.mu.Unlock()
		k.Producer.Pass(l.position)
	}
}

// unhold ends a letter's hold on its key, or keeps that from beginning.
func (k *Keeper) unhold(l *letter) {
	r := k.replay
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, unheld := r.unheld[l.id]; !unheld {
		k.Producer.Hold(l.key, -1, 0, 0)
	}
	delete(r.unheld, l.id)
}
