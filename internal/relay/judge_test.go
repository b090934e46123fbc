package relay

import (
	"math/rand/v2"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"

	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

func intact() (*kafka.Checkpoint, evidence) {
	return &kafka.Checkpoint{SystemID: "1", Timeline: 1, Database: "shop", Slot: "relay", Sources: []string{"public.outbox"}, Phase: kafka.Streaming},
		evidence{
			system: slot.System{ID: "1", Timeline: 1, Database: "shop"}, switchPoints: map[int32]pglogrepl.LSN{},
			slotName: "relay", slot: &slot.Slot{}, sources: []string{"public.outbox", "messages outbox"},
		}
}

func TestJudgeFindsEachGap(t *testing.T) {
	for message, change := range map[string]func(*kafka.Checkpoint, *evidence){
		"is gone. Events committed between 0/10 and now (0/30)":         func(_ *kafka.Checkpoint, e *evidence) { e.slot = nil },
		"(wal_removed). Events committed between 0/10 and now (0/30)":   func(_ *kafka.Checkpoint, e *evidence) { e.slot.Invalidated = "wal_removed" },
		"someone else. Events committed between 0/10 and 0/11":          func(_ *kafka.Checkpoint, e *evidence) { e.slot.Confirmed++ },
		"and this one is 2. Events committed after 0/10":                func(_ *kafka.Checkpoint, e *evidence) { e.system.ID = "2" },
		"After an upgrade, run cdc-relay setup --resume":                func(c *kafka.Checkpoint, e *evidence) { e.system.ID, c.Phase = "2", kafka.Drained },
		`for the slot "relay" of database "billing"`:                    func(c *kafka.Checkpoint, _ *evidence) { c.Database = "billing" },
		`for the slot "other" of database "shop"`:                       func(c *kafka.Checkpoint, _ *evidence) { c.Slot = "other" },
		"this config has none of those":                                 func(_ *kafka.Checkpoint, e *evidence) { e.sources = []string{"public.other"} },
		"timeline 1 does not descend from the checkpoint's timeline 2":  func(c *kafka.Checkpoint, _ *evidence) { c.Timeline = 2 },
		"the checkpoint is beyond the end of the WAL at 0/F, as after ": func(_ *kafka.Checkpoint, e *evidence) { e.system.Flushed = 0xF },
	} {
		c, e := intact()
		c.LSN, e.slot.Confirmed, e.system.Flushed = 0x10, 0x10, 0x30
		change(c, &e)
		_, g := judge(c, e)
		require.NotNil(t, g, message)
		require.ErrorIs(t, g, ErrGap)
		require.ErrorContains(t, g, message)
	}
}

// The model is the WAL as a list of commits, each marked once it has been published. A failover cuts it short.
func TestJudgeResumesAtTheFirstUnpublishedCommitOrFindsAGap(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		between := func(low, high pglogrepl.LSN) pglogrepl.LSN {
			return low + pglogrepl.LSN(random.Uint64N(uint64(high-low)+1))
		}
		c, e := intact()
		var published []bool
		for range 40 {
			switch end := pglogrepl.LSN(len(published)); random.IntN(12) {
			case 0: // a crash forgets confirmations
				e.slot.Confirmed = between(0, e.slot.Confirmed)
			case 1: // a failover with a synchronized slot
				switchPoint := between(0, end)
				for timeline, point := range e.switchPoints {
					e.switchPoints[timeline] = min(point, switchPoint)
				}
				published, e.switchPoints[e.system.Timeline] = published[:switchPoint], switchPoint
				e.slot.Confirmed = between(0, min(e.slot.Confirmed, switchPoint))
				e.system.Timeline++
			case 2: // someone else reads the slot
				e.slot.Confirmed = between(e.slot.Confirmed, end)
			case 3, 4, 5, 6, 7:
				published = append(published, make([]bool, random.IntN(5))...)
			default:
				e.system.Flushed = end
				var safe pglogrepl.LSN
				for safe < end && published[safe] {
					safe++
				}
				position, g := judge(c, e)
				require.Equal(t, e.slot.Confirmed > safe, g != nil, "seed %d", seed)
				if g != nil {
					require.Equal(t, [2]pglogrepl.LSN{safe, e.slot.Confirmed}, [2]pglogrepl.LSN{g.from, g.to}, "seed %d", seed)
					position = e.slot.Confirmed // accepted
				} else {
					require.Equal(t, safe, position, "seed %d", seed)
				}
				c.LSN, c.Timeline = between(position, end), e.system.Timeline
				for i := range c.LSN {
					published[i] = true
				}
				e.slot.Confirmed = between(e.slot.Confirmed, c.LSN)
			}
		}
	}
}
