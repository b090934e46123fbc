package tail

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"cdc-relay/router/connect"
)

func record(id, value, runID string) Record {
	headers := []Header{{Bytes(connect.RunIDHeader), Bytes(runID)}, {Bytes("id"), Bytes(id)}}
	return Record{Topic: "orders", Key: Bytes("k"), Value: Bytes(value), Headers: headers}
}

func TestMatching(t *testing.T) {
	found := map[string][]string{}
	m := matcher{
		anyMemberOrder: true,
		report:         func(d Difference) { found[d.ID] = d.Differs },
		partitionOf:    func(string, []byte) int32 { return 1 },
	}
	now, offset := time.Now(), int64(0)
	ours := func(id, value string) { m.addOurs(&Event{ID: id, Record: new(record(id, value, "ours"))}, now) }
	theirs := func(id, value string, change func(*Record)) {
		r := record(id, value, "theirs")
		if r.Partition = new(int32(1)); change != nil {
			change(&r)
		}
		offset++
		m.addTheirs(&written{r, offset}, now)
	}

	theirs("from before the start", "", nil)
	theirs("early", "a", nil)
	ours("early", "a")
	ours("shuffled", `{"l":[{"a":1,"b":null}]}`)
	theirs("shuffled", `{"l":[{"b":null,"a":1}]}`, nil)
	ours("reordered", `{"a":1,"b":2}`)
	theirs("reordered", `{"b":2,"a":1}`, nil)
	ours("moved", "")
	theirs("moved", "", func(r *Record) { r.Partition, r.Value, r.Headers = new(int32(2)), nil, r.Headers[1:] })
	ours("lost", "a")
	theirs("stranger", "a", nil)
	m.addOurs(&Event{ID: "parked", Error: "no topic"}, now)
	m.giveUp(now)
	require.NotContains(t, found, "lost")
	m.giveUp(now.Add(time.Second))

	require.Equal(t, map[string][]string{
		"reordered": {"value"}, "moved": {"partition", "value", "headers"}, "lost": {"missing"}, "stranger": {"unexpected"}, "parked": {"dead letter"},
	}, found)
	require.Equal(t, []int{2, 5, 0, 0}, []int{m.same, m.different, m.ours.size, m.theirs.size})
}
