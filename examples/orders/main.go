// Command orders is an order service that announces each change in the transaction that makes it.
// It shows both ways to write an event: as an outbox row, and as a logical message, which needs no table.
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
)

//go:embed schema.sql
var schema string

type order struct {
	ID         int64  `json:"id"`
	Item       string `json:"item"`
	TotalCents int    `json:"totalCents"`
}

func main() {
	postgres := flag.String("postgres", "", "PostgreSQL URL")
	interval := flag.Duration("interval", time.Second, "time between events")
	flag.Parse()
	log.Fatal(run(context.Background(), *postgres, *interval))
}

func run(ctx context.Context, postgres string, interval time.Duration) error {
	conn, err := pgx.Connect(ctx, postgres)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, schema); err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	items := []string{"kettle", "lamp", "notebook", "umbrella"}
	for {
		o := &order{Item: items[rand.IntN(len(items))], TotalCents: 500 + rand.IntN(9500)}
		for _, change := range []func(context.Context, pgx.Tx) error{o.place, o.pay} {
			if err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { return change(ctx, tx) }); err != nil {
				return err
			}
			time.Sleep(interval)
		}
	}
}

// place writes its event as an outbox row.
func (o *order) place(ctx context.Context, tx pgx.Tx) error {
	err := tx.QueryRow(ctx, "INSERT INTO orders (item, total_cents) VALUES ($1, $2) RETURNING id", o.Item, o.TotalCents).Scan(&o.ID)
	if err != nil {
		return fmt.Errorf("place an order: %w", err)
	}
	_, err = tx.Exec(ctx, `
		INSERT INTO outbox (aggregatetype, aggregateid, type, payload)
		VALUES ('order', $1::bigint, 'OrderPlaced', $2)`, o.ID, o)
	return err
}

// pay writes its event as a message. The first argument, true, ties the message to the transaction.
func (o *order) pay(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, "UPDATE orders SET paid = true WHERE id = $1", o.ID); err != nil {
		return fmt.Errorf("pay order %d: %w", o.ID, err)
	}
	_, err := tx.Exec(ctx, `
		SELECT pg_logical_emit_message(true, 'outbox', json_build_object(
			'id', gen_random_uuid(), 'aggregatetype', 'order', 'aggregateid', $1::bigint::text,
			'type', 'OrderPaid', 'payload', $2::jsonb)::text)`, o.ID, o)
	return err
}
