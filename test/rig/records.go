package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Records returns all that the topics hold now, by topic, partition and offset, aborted records included.
// A topic that does not exist is empty.
func (k *Kafka) Records(t T, topics ...string) []*kgo.Record {
	t.Helper()
	return k.collect(t, false, topics)
}

// CommittedRecords is Records as a read_committed consumer sees them.
func (k *Kafka) CommittedRecords(t T, topics ...string) []*kgo.Record {
	t.Helper()
	return k.collect(t, true, topics)
}

// WaitRecords waits until the topics hold at least count committed records, and returns all that they hold.
func (k *Kafka) WaitRecords(t T, count int, topics ...string) (records []*kgo.Record) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d records in %v", count, topics), func() bool {
		if k.Count(t, topics...) < count {
			return false
		}
		records = k.CommittedRecords(t, topics...)
		return len(records) >= count
	})
	return records
}

// Count sums the topics' end offsets, without reading them. Transaction markers count as records.
func (k *Kafka) Count(t T, topics ...string) (count int) {
	t.Helper()
	for _, partitions := range listOffsets(t, k.Admin.ListEndOffsets, topics) {
		for _, end := range partitions {
			count += int(end)
		}
	}
	return count
}

func (k *Kafka) collect(t T, committed bool, topics []string) (records []*kgo.Record) {
	t.Helper()
	k.Scan(t, committed, topics, func(record *kgo.Record) { records = append(records, record) })
	slices.SortStableFunc(records, func(a, b *kgo.Record) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return records
}

// Scan visits all that the topics hold now, each partition in order, without keeping it.
func (k *Kafka) Scan(t T, committed bool, topics []string, visit func(*kgo.Record)) {
	t.Helper()
	listEnds, isolation := k.Admin.ListEndOffsets, kgo.ReadUncommitted()
	if committed {
		listEnds, isolation = k.Admin.ListCommittedOffsets, kgo.ReadCommitted()
	}
	ends, starts := listOffsets(t, listEnds, topics), listOffsets(t, k.Admin.ListStartOffsets, topics)
	from, unfinished := map[string]map[int32]kgo.Offset{}, 0
	for topic, partitions := range ends {
		from[topic] = map[int32]kgo.Offset{}
		for partition, end := range partitions {
			if starts[topic][partition] < end {
				from[topic][partition] = kgo.NewOffset().AtStart()
				unfinished++
			}
		}
	}
	if unfinished == 0 {
		return
	}
	// A partition's last offset may be a transaction marker.
	client := k.Client(processLifetime{t}, kgo.ConsumePartitions(from), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords())
	defer client.Close()
	for unfinished > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), Timeout)
		fetches := client.PollFetches(ctx)
		cancel()
		if errors.Is(fetches.Err0(), context.DeadlineExceeded) {
			t.Fatalf("reading %v stalled before the end of %d partitions", topics, unfinished)
		}
		fetches.EachRecord(func(record *kgo.Record) {
			end, reading := ends[record.Topic][record.Partition]
			if record.Offset < end && !record.Attrs.IsControl() {
				visit(record)
			}
			if reading && record.Offset >= end-1 {
				delete(ends[record.Topic], record.Partition)
				unfinished--
			}
		})
	}
}

// listOffsets retries until every partition of the topics that exist has answered.
func listOffsets(
	t T, list func(context.Context, ...string) (kadm.ListedOffsets, error), topics []string,
) (offsets map[string]map[int32]int64) {
	t.Helper()
	Eventually(t, fmt.Sprintf("the offsets of %v", topics), func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		listed, err := list(ctx, topics...)
		offsets = map[string]map[int32]int64{}
		listed.Each(func(offset kadm.ListedOffset) {
			if offset.Partition < 0 && errors.Is(offset.Err, kerr.UnknownTopicOrPartition) {
				return
			}
			if offsets[offset.Topic] == nil {
				offsets[offset.Topic] = map[int32]int64{}
			}
			offsets[offset.Topic][offset.Partition], err = offset.Offset, errors.Join(err, offset.Err)
		})
		return err == nil
	})
	return offsets
}

// Header returns the value of a record's header, or "" if it has none.
func Header(record *kgo.Record, name string) string {
	for _, header := range record.Headers {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

// IDs returns the id header of each record.
func IDs(records []*kgo.Record) []string {
	ids := make([]string, len(records))
	for i, record := range records {
		ids[i] = Header(record, "id")
	}
	return ids
}
