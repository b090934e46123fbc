package kafka

import (
	"strconv"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"cdc-relay/router"
)

func TestSizeClassesFitAndWasteLittle(t *testing.T) {
	capacities := map[int]int{}
	for size := 0; size < 1<<31; size += 1 + size/97 {
		class, capacity := sizeClass(size)
		require.Less(t, class, len(entryPools))
		require.GreaterOrEqual(t, capacity, size)
		require.LessOrEqual(t, capacity, max(64, size+size/4+1))
		if known, seen := capacities[class]; seen {
			require.Equal(t, known, capacity)
		}
		capacities[class] = capacity
	}
}

func TestEntryOwnsItsBytesAndCopiesThePayloadOnce(t *testing.T) {
	data, key := []byte("..payload.."), []byte("key")
	e := newEntry(&router.Record{Key: key, Value: data[2:9]}, &router.Source{Data: data})
	clear(data)
	clear(key)
	require.Equal(t, "..payload..key", string(e.bytes(span{0, e.spans.headers.end})))
	require.Equal(t, "key payload", string(e.recordKey())+" "+string(e.value()))
}

func TestRecordsKeepTheirHeadersWhileAFlightGrows(t *testing.T) {
	var f flight
	for _, count := range []int{3, 1000, 2} {
		var all, wanted []*sarama.RecordHeader
		for i := range count {
			name := []byte(strconv.Itoa(i))
			e := newEntry(&router.Record{Headers: []router.Header{{Key: name, Value: nil}, {Key: []byte{}, Value: name}}}, &router.Source{})
			first := len(f.headers.values)
			f.headers.values = e.appendHeaders(f.headers.values)
			all = append(all, f.headers.since(first)...)
			wanted = append(wanted, &sarama.RecordHeader{Key: name}, &sarama.RecordHeader{Key: []byte{}, Value: name})
		}
		require.Equal(t, wanted, all)
		f.forget()
	}
}
