package deadletter

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unique"

	"github.com/stretchr/testify/require"

	"cdc-relay/internal/kafka"
	"cdc-relay/router"
)

var noHorizon = router.Position{Ordinal: math.MaxInt64}

func testLetter(id int64, key kafka.Key, reason kafka.Reason) *letter {
	return &letter{id: id, position: router.Position{Ordinal: id}, size: 10, key: key, cause: unique.Make(cause{"topic", reason})}
}

func idsOf(letters []*letter) (ids []int64) {
	for _, l := range letters {
		ids = append(ids, l.id)
	}
	slices.Sort(ids)
	return ids
}

// The model is the list of parked letters in commit order.
func TestIndexReleasesEachKeyInOrderAndForgetsNoLetter(t *testing.T) {
	reasons := []kafka.Reason{kafka.Waiting, kafka.Waiting, kafka.TooLarge, kafka.TopicMissing, kafka.Malformed}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		x, now := newIndex(), time.Now()
		var model []*letter
		ahead := func(l *letter) []*letter {
			return slices.DeleteFunc(slices.Clone(model), func(other *letter) bool { return other.line() != l.line() || other.id >= l.id })
		}
		forget := func(l *letter) {
			x.remove(l)
			model = slices.DeleteFunc(model, func(other *letter) bool { return other == l })
		}
		take := func(horizon router.Position, limit int) []*letter {
			taken := x.take(horizon, limit, 100)
			require.LessOrEqual(t, len(taken), limit)
			require.LessOrEqual(t, x.bytesInFlight, int64(100))
			for i, l := range taken {
				require.LessOrEqual(t, l.position.Compare(horizon), 0)
				for _, earlier := range ahead(l) {
					require.True(t, earlier.inFlight && earlier.isWaiting() && !slices.Contains(taken[i:], earlier),
						"seed %d: %d overtakes %d", seed, l.id, earlier.id)
				}
			}
			return taken
		}

		for id := range int64(200) {
			if len(model) == 0 || random.IntN(3) == 0 {
				l := testLetter(id+1, []kafka.Key{kafka.NoKey, 1, 3, 5}[random.IntN(4)], reasons[random.IntN(len(reasons))])
				x.add(l)
				model = append(model, l)
			}
			switch l := model[random.IntN(len(model))]; {
			case l.inFlight && len(ahead(l)) > 0: // the producer settles a key's letters in order
			case l.inFlight && random.IntN(2) == 0:
				forget(l)
				x.healed([]*letter{l})
			case l.inFlight: // refused, and with it all of its key that are in flight
				for i, other := range model {
					if reason := kafka.Waiting; other.line() == l.line() && other.inFlight {
						if other == l {
							reason = kafka.TooLarge
						}
						model[i] = testLetter(other.id, other.key, reason)
						x.remove(other)
						x.add(model[i])
					}
				}
			case random.IntN(4) == 0:
				forget(l)
			case random.IntN(2) == 0:
				x.makeDue(l)
			default:
				now = now.Add(firstProbe)
				x.probe(now)
			}
			take(router.Position{Ordinal: id - random.Int64N(10)}, random.IntN(6))
		}

		for _, l := range model {
			x.makeDue(l)
		}
		for len(model) > 0 {
			take(noHorizon, 5)
			inFlight := slices.DeleteFunc(slices.Clone(model), func(l *letter) bool { return !l.inFlight })
			require.NotEmpty(t, inFlight, "seed %d: %v are stuck", seed, idsOf(model))
			for _, l := range inFlight {
				forget(l)
			}
		}
		take(noHorizon, 1)
		require.Zero(t, int64(len(x.letters)+len(x.lines)+len(x.stirred)+x.lettersInFlight)+x.bytesInFlight, "seed %d", seed)
	}
}

func TestOneLetterProbesForAllOfItsCause(t *testing.T) {
	x := newIndex()
	for id, reason := range []kafka.Reason{kafka.TopicMissing, kafka.TopicMissing, kafka.TopicMissing, kafka.Malformed, kafka.InvalidTopic} {
		x.add(testLetter(int64(id), kafka.NoKey, reason))
	}
	require.Empty(t, x.take(noHorizon, 10, 100))
	x.probe(time.Now())
	probed := x.take(noHorizon, 10, 100)
	require.Len(t, probed, 1)

	x.remove(probed...)
	x.healed(probed)
	require.Equal(t, []int64{0, 1, 2}, idsOf(append(probed, x.take(noHorizon, 10, 100)...)))
}

func TestProbesOfRefusedRecordsSlowDown(t *testing.T) {
	x := newIndex()
	x.add(testLetter(1, 1, kafka.TooLarge))
	var seconds []int
	for start, second := time.Now(), 0; second <= 1000; second += 5 {
		x.probe(start.Add(time.Duration(second) * time.Second))
		if taken := x.take(noHorizon, 1, 100); len(taken) > 0 {
			seconds = append(seconds, second)
			x.remove(taken...)
			x.add(testLetter(1, 1, kafka.TooLarge))
		}
	}
	require.Equal(t, []int{0, 5, 15, 35, 75, 155, 315, 615, 915}, seconds)
}
