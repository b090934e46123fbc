package kafka

import (
	"testing"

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
	e := newEntry(&router.Record{Key: key, Value: data[2:9], Headers: []router.Header{{Key: []byte{}, Value: nil}}}, &router.Source{Data: data})
	clear(data)
	clear(key)
	require.Equal(t, "..payload..key", string(e.buffer))
	require.Equal(t, "key payload", string(e.record.Key)+" "+string(e.record.Value))
	require.NotNil(t, e.record.Headers[0].Key)
	require.Nil(t, e.record.Headers[0].Value)
}
