package main

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestDemoShowsEventsAndCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	demo := rig.StartProcess(t, exec.Command(rig.Build(t, "test/demo")))
	demo.WaitLog("OrderPlaced", "ms after commit", `"totalCents"`)
	demo.WaitLog("OrderPaid", "ms after commit", `"totalCents"`)

	psql := demo.WaitLog("psql", "INSERT")
	rig.Output(t, exec.Command("sh", "-c", psql))
	demo.WaitLog("Hello", "mine", "ms after commit", "[1, 2, 3]")
	url := regexp.MustCompile(`postgres://[^']+`).FindString(psql)

	demo.Signal(os.Interrupt)
	require.Zero(t, demo.Wait())
	_, err := pgconn.Connect(context.Background(), url)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
}

func TestConsumerDropsDuplicates(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Kafka.CreateTopic(t, env.Topic, 1, nil)
	producer := env.Kafka.Client(t)
	for _, id := range []string{"first", "second", "first"} {
		headers := []kgo.RecordHeader{{Key: "id", Value: []byte(id)}, {Key: "type", Value: []byte("OrderPlaced")}}
		require.NoError(t, producer.ProduceSync(context.Background(), &kgo.Record{Topic: env.Topic, Headers: headers}).FirstErr())
	}
	consumer := exec.Command(rig.Build(t, "examples/consumer"), "-postgres", env.DB.URL, "-kafka", env.Brokers, "-topic", env.Topic)
	rig.StartProcess(t, consumer).WaitLog("dropped a duplicate of first")
	require.Equal(t, 2, rig.Value[int](env.DB, "SELECT count FROM event_counts WHERE type = 'OrderPlaced'"))
}
