// Command demo runs the examples and the real relay on a throwaway PostgreSQL and the in-process broker.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"cdc-relay/test/rig"
)

const ownEvent = `INSERT INTO outbox (aggregatetype, aggregateid, type, payload) VALUES ('order', 'mine', 'Hello', '[1, 2, 3]')`

func main() {
	duration := flag.Duration("duration", 0, "stop after this long, instead of at Ctrl-C")
	flag.Parse()
	os.Exit(rig.Run(func(t rig.T) { demo(t, *duration) }))
}

func demo(t rig.T, duration time.Duration) {
	fmt.Println("Building the relay and the examples, and starting PostgreSQL and a broker...")
	orders, consumer := rig.Build(t, "examples/orders"), rig.Build(t, "examples/consumer")
	pg := rig.StartPostgres(t, rig.PostgresOptions{})
	pg.Database(t, "postgres").Exec("CREATE DATABASE shop")
	pg.Database(t, "postgres").Exec("CREATE DATABASE reports")
	kafka := rig.StartKafka(t, rig.KafkaOptions{Kind: rig.FakeKafka})
	kafka.CreateTopic(t, "outbox.event.order", 3, nil)
	shop := pg.Database(t, "shop")
	shop.Exec(rig.OutboxTable)

	relay := rig.StartRelay(t, rig.RelayOptions{
		Args: []string{"run", "--postgres", shop.URL, "--kafka", kafka.Bootstrap(), "--message-prefix", "outbox"},
	})
	relay.Eventually("the relay streams", func() bool { return shop.Walsender("cdc_relay") != 0 })

	// Until here Ctrl-C ends the demo at once, and the rig cleans up behind it.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Printf(`
order service -> PostgreSQL %d -> cdc-relay -> Kafka (in-process) -> consumer

OrderPlaced events are outbox rows. OrderPaid events are logical messages.
Status page: http://%s/
Add an event of your own:

  %s '%s' -c "%s"

Press Ctrl-C to stop.

`, pg.Version, relay.Addr, strings.Join(append(pg.LibraryPath(), filepath.Join(pg.BinDir, "psql")), " "), shop.URL, ownEvent)

	consume := exec.Command(consumer, "-postgres", pg.URL("reports"), "-kafka", kafka.Bootstrap())
	consume.Stdout = os.Stdout
	processes := []*rig.Process{
		rig.StartProcess(t, consume),
		rig.StartProcess(t, exec.Command(orders, "-postgres", shop.URL, "-interval", "700ms")),
		relay.Process,
	}
	for started := time.Now(); ctx.Err() == nil && (duration == 0 || time.Since(started) < duration); {
		for _, process := range processes {
			if !process.Running() {
				t.Fatalf("a part of the demo has stopped")
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	published, _ := relay.Metric("cdc_relay_events_published_total")
	fmt.Printf("\nThe relay published %.0f events. Removing the servers.\n", published)
}
