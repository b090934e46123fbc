package relay

import (
	"math/rand/v2"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"
)

// naiveLedger keeps the whole history, and walks it until it meets an event that is not acknowledged.
type naiveLedger struct {
	history []naiveStep
}

type naiveStep struct {
	acknowledged *bool         // for an event
	lsn          pglogrepl.LSN // for a commit, or a keepalive between transactions
}

func (n *naiveLedger) safe() (lsn pglogrepl.LSN, prefix uint64) {
	for _, step := range n.history {
		switch {
		case step.acknowledged == nil:
			lsn = max(lsn, step.lsn)
		case *step.acknowledged:
			prefix++
		default:
			return lsn, prefix
		}
	}
	return lsn, prefix
}

func TestLedgerAgreesWithANaiveModel(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var l ledger
		var model naiveLedger
		var events []*bool
		var wal pglogrepl.LSN
		open := false
		for range 400 {
			wal += pglogrepl.LSN(random.IntN(50) + 1)
			switch action := random.IntN(10); {
			case action < 2 && !open:
				open = true
				l.begin()
			case action < 2:
				open = false
				l.commit(uint64(len(events)), wal)
				model.history = append(model.history, naiveStep{lsn: wal})
			case action < 5 && open:
				events = append(events, new(bool))
				model.history = append(model.history, naiveStep{acknowledged: events[len(events)-1]})
			case action < 6:
				keepalive := wal - min(wal, pglogrepl.LSN(random.IntN(200))) // it can trail, as after a reconnect
				l.reach(uint64(len(events)), keepalive)
				if !open {
					model.history = append(model.history, naiveStep{lsn: keepalive})
				}
			case len(events) > 0: // acknowledgements come in any order
				_, prefix := model.safe()
				*events[min(int(prefix)+random.IntN(4), len(events)-1)] = true
			}
			if want, prefix := model.safe(); random.IntN(3) == 0 {
				require.Equal(t, want, l.acknowledge(prefix), "seed %d", seed)
			}
		}
	}
}

func TestLedgerStaysBoundedAndSafeBehindAStuckEvent(t *testing.T) {
	var l ledger
	const transactions = 3 * maxMarks
	for i := range uint64(transactions) {
		l.begin()
		l.commit(i+1, pglogrepl.LSN(i+1))
	}
	require.Len(t, l.marks, maxMarks)
	require.Zero(t, l.acknowledge(0))
	require.Less(t, l.acknowledge(transactions-1), pglogrepl.LSN(transactions))
	require.EqualValues(t, transactions, l.acknowledge(transactions))
}
