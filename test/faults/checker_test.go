package faults

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// event is what an event's id says. A rolled-back event shares its key and number with a committed one, but
// never its stamp.
type event struct {
	key    int
	number int // counts the key's committed events from 0, in commit order
	stamp  int // of the statement that wrote it
}

var eventID = regexp.MustCompile(`<\d+\.\d+\.\d+>`)

func (e event) String() string { return fmt.Sprintf("<%d.%d.%d>", e.key, e.number, e.stamp) }

// parseEvent gives an event that no database holds for text that is no id.
func parseEvent(id string) event {
	var fields []int
	for field := range strings.SplitSeq(strings.Trim(id, "<>"), ".") {
		if value, err := strconv.Atoi(field); err == nil && value >= 0 {
			fields = append(fields, value)
		}
	}
	if len(fields) != 3 {
		return event{key: -1}
	}
	return event{fields[0], fields[1], fields[2]}
}

// fate holds all that has been seen of a committed event.
type fate uint8

const (
	published fate = 1 << iota
	parked
	discarded
)

// keyHistory takes five bytes for each event.
type keyHistory struct {
	stamps    []int32
	fates     []fate
	next      int // 1 more than the highest number published
	partition int32
}

// checker compares commits with topics and dead letters. Tell it of all commits first.
type checker struct {
	keys map[int]*keyHistory
	verdict
}

type verdict struct {
	committed, parked, discarded          int
	lost, invented, reordered, duplicates int
	examples                              string
}

func (v verdict) String() string {
	return fmt.Sprintf("%d events committed (%d still parked, %d discarded): %d lost, %d invented, %d reordered, %d duplicates",
		v.committed, v.parked, v.discarded, v.lost, v.invented, v.reordered, v.duplicates)
}

func (v verdict) holds(m mode) bool {
	return v.committed > 0 && v.lost+v.invented+v.reordered == 0 && (m == atLeastOnce || v.duplicates == 0)
}

func newChecker() *checker { return &checker{keys: map[int]*keyHistory{}} }

// commit adds a key's next events.
func (c *checker) commit(key, count, stamp int) {
	if c.keys[key] == nil {
		c.keys[key] = &keyHistory{}
	}
	history := c.keys[key]
	for range count {
		history.stamps, history.fates = append(history.stamps, int32(stamp)), append(history.fates, 0)
	}
	c.committed += count
}

func (c *checker) blame(count *int, e event, what string) {
	if *count++; *count <= 5 {
		c.examples += fmt.Sprintf("%s %s\n", e, what)
	}
}

// find returns nil for an invented event.
func (c *checker) find(e event) *keyHistory {
	history := c.keys[e.key]
	if history == nil || e.number >= len(history.stamps) || int(history.stamps[e.number]) != e.stamp {
		c.blame(&c.invented, e, "was never committed")
		return nil
	}
	return history
}

// publish takes records in the order of their partition.
func (c *checker) publish(e event, partition int32) {
	history := c.find(e)
	switch {
	case history == nil:
		return
	case history.fates[e.number]&published != 0:
		c.blame(&c.duplicates, e, "was published again")
		return
	case e.number < history.next:
		c.blame(&c.reordered, e, fmt.Sprintf("was first published after number %d", history.next-1))
	case history.next > 0 && partition != history.partition:
		c.blame(&c.reordered, e, "is in another partition than its predecessor")
	}
	history.fates[e.number] |= published
	history.next, history.partition = max(history.next, e.number+1), partition
}

// park takes an event that waits in the dead-letter table.
func (c *checker) park(e event) {
	if history := c.find(e); history != nil {
		if history.fates[e.number]&parked != 0 {
			c.blame(&c.invented, e, "is parked twice")
		}
		history.fates[e.number] |= parked
	}
}

// discard takes a dead letter that an operator has discarded.
func (c *checker) discard(e event) {
	if history := c.find(e); history != nil {
		history.fates[e.number] |= discarded
	}
}

// judge may be called once.
func (c *checker) judge() verdict {
	for key, history := range c.keys {
		for number, seen := range history.fates {
			e := event{key, number, int(history.stamps[number])}
			switch seen {
			case published:
			case 0:
				c.blame(&c.lost, e, "is nowhere")
			case discarded:
				c.discarded++
			case parked:
				if c.parked++; number < history.next {
					c.blame(&c.reordered, e, "is parked, and a later event is published")
				}
			case parked | published:
				c.blame(&c.duplicates, e, "is both published and parked")
			default:
				c.blame(&c.invented, e, "came back after it was discarded")
			}
		}
	}
	return c.verdict
}

func TestCheckerFindsEachFlaw(t *testing.T) {
	a, b, c, other := event{1, 0, 7}, event{1, 1, 7}, event{1, 2, 9}, event{2, 0, 8}
	for name, history := range map[string]struct {
		published, moved, parked, discarded []event
		want                                verdict
		holdsIn                             []mode
	}{
		"flawless":              {published: []event{a, other, b, c}, holdsIn: modes},
		"one dropped":           {published: []event{a, c, other}, want: verdict{lost: 1}},
		"the last dropped":      {published: []event{a, b, other}, want: verdict{lost: 1}},
		"a whole key dropped":   {published: []event{a, b, c}, want: verdict{lost: 1}},
		"two swapped":           {published: []event{b, a, c, other}, want: verdict{reordered: 1}},
		"swapped, then replays": {published: []event{b, a, b, c, other}, want: verdict{reordered: 1, duplicates: 1}},
		"another partition":     {published: []event{a, b, other}, moved: []event{c}, want: verdict{reordered: 1}},
		"one invented":          {published: []event{a, b, c, {1, 3, 9}, other}, want: verdict{invented: 1}},
		"an unreadable record":  {published: []event{a, b, c, parseEvent("junk"), other}, want: verdict{invented: 1}},
		"rolled back instead":   {published: []event{a, b, {1, 2, 8}, other}, want: verdict{invented: 1, lost: 1}},
		"a replay":              {published: []event{a, b, a, b, c, other}, want: verdict{duplicates: 2}, holdsIn: []mode{atLeastOnce}},
		"a parked tail":         {published: []event{a, other}, parked: []event{b, c}, want: verdict{parked: 2}, holdsIn: modes},
		"parked and overtaken":  {published: []event{a, c, other}, parked: []event{b}, want: verdict{parked: 1, reordered: 1}},
		"parked twice":          {published: []event{a, b, other}, parked: []event{c, c}, want: verdict{parked: 1, invented: 1}},
		"one discarded":         {published: []event{a, c, other}, discarded: []event{b}, want: verdict{discarded: 1}, holdsIn: modes},
		"discarded, yet back":   {published: []event{a, b, other}, parked: []event{c}, discarded: []event{c}, want: verdict{invented: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			check := newChecker()
			check.commit(1, 2, 7)
			check.commit(2, 1, 8)
			check.commit(1, 1, 9)
			for partition, events := range [][]event{history.published, history.moved} {
				for _, e := range events {
					check.publish(parseEvent(e.String()), int32(partition))
				}
			}
			for _, e := range history.parked {
				check.park(e)
			}
			for _, e := range history.discarded {
				check.discard(e)
			}
			got := check.judge()
			history.want.committed = 4
			require.Equal(t, history.want.String(), got.String())
			for _, m := range modes {
				require.Equal(t, slices.Contains(history.holdsIn, m), got.holds(m), m)
			}
		})
	}
}
