// Command consumer handles each event once, although Kafka may deliver it again. It records the event's id in an
// inbox table, in the same transaction as the event's effect, and drops an event whose id is already there.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

const schema = `
	CREATE TABLE IF NOT EXISTS inbox (event_id text PRIMARY KEY);
	CREATE TABLE IF NOT EXISTS event_counts (type text PRIMARY KEY, count bigint NOT NULL)`

func main() {
	postgres := flag.String("postgres", "", "URL of the consumer's own database")
	brokers := flag.String("kafka", "localhost:9092", "brokers, separated by commas")
	topic := flag.String("topic", "outbox.event.order", "topic to read")
	flag.Parse()
	log.Fatal(run(context.Background(), *postgres, strings.Split(*brokers, ","), *topic))
}

func run(ctx context.Context, postgres string, brokers []string, topic string) error {
	conn, err := pgx.Connect(ctx, postgres)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, schema); err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.ConsumerGroup("example."+topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.AutoCommitMarks())
	if err != nil {
		return err
	}
	defer client.Close()

	for {
		fetches := client.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		for record := range fetches.RecordsAll() {
			delay := time.Since(record.Timestamp) // the timestamp is the commit's, cut to milliseconds
			fresh, err := handle(ctx, conn, record)
			if err != nil {
				return err
			}
			// Only now may the offset move. A crash before it does repeats the event, and the inbox drops it.
			client.MarkCommitRecords(record)
			if fresh {
				fmt.Printf("%-12s key %-5s %4d ms after commit  %s\n", header(record, "type"), record.Key, delay.Milliseconds(), record.Value)
			} else {
				fmt.Println("dropped a duplicate of", header(record, "id"))
			}
		}
	}
}

// handle applies an event's effect, here a count by type, unless the event was seen before.
func handle(ctx context.Context, conn *pgx.Conn, record *kgo.Record) (fresh bool, err error) {
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		inserted, err := tx.Exec(ctx, "INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING", header(record, "id"))
		if fresh = inserted.RowsAffected() == 1; err != nil || !fresh {
			return err
		}
		_, err = tx.Exec(ctx,
			"INSERT INTO event_counts VALUES ($1, 1) ON CONFLICT (type) DO UPDATE SET count = event_counts.count + 1",
			header(record, "type"))
		return err
	})
	return fresh, err
}

func header(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}
