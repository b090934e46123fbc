package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

const (
	javaKeyCount       = 1000
	javaPartitionCount = 12
	// javaPartitionsFile holds the partition of each javaKey, as Apache Kafka's console producer picked them.
	javaPartitionsFile = "testdata/java-partitions.txt"
)

// javaKey covers every remainder of the length, bytes above 127, quotes and the empty key.
func javaKey(n int) string {
	if n == javaKeyCount-1 {
		return ""
	}
	return fmt.Sprintf([]string{"%d", "order-%d", `"%d"`, "%dé", "注文%d🙂", "0b1e7c9e-5d0c-4f0b-8a53-%012d"}[n%6], n)
}

func javaPartitions(t *testing.T) map[string]int32 {
	t.Helper()
	recorded, err := os.ReadFile(javaPartitionsFile)
	require.NoError(t, err)
	partitions := map[string]int32{}
	for n, field := range strings.Fields(string(recorded)) {
		partition, err := strconv.Atoi(field)
		require.NoError(t, err)
		partitions[javaKey(n)] = int32(partition)
	}
	require.Len(t, partitions, javaKeyCount)
	return partitions
}

func partitionsIn(t *testing.T, kafka *rig.Kafka, topic string) map[string]int32 {
	t.Helper()
	partitions := map[string]int32{}
	for _, record := range kafka.WaitRecords(t, javaKeyCount, topic) {
		partitions[string(record.Key)] = record.Partition
	}
	return partitions
}

func TestKeysLandWhereTheJavaClientPutsThem(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Kafka.CreateTopic(t, env.Topic, javaPartitionCount, nil)
	env.StartStreaming()
	want := javaPartitions(t)
	env.DB.Exec("INSERT INTO outbox (aggregatetype, aggregateid) SELECT $1, unnest($2::text[])", env.Name, slices.Collect(maps.Keys(want)))
	require.Equal(t, want, partitionsIn(t, env.Kafka, env.Topic))
}
