package recovery

import (
	"io"
	"os/exec"
	"slices"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"cdc-relay/test/rig"
)

type backfillReport struct{ Rows, Published, Refused int }

func TestBackfillRepublishesChosenRowsBesideARunningRelay(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	pending := pollingTable(env)
	relay := env.StartStreaming("--backfill=none", "--exactly-once")
	walsender, first := env.DB.Walsender(env.Name), env.Insert("key", `{"n": 1}`)
	waitForID(t, env, first)

	chosen := []string{"backfill", "--exactly-once", "--json", "--where", "NOT sent OR id = '" + first + "'", "--order-by", "seq"}
	require.Equal(t, backfillReport{Rows: 4}, decode[backfillReport](t, succeed(t, env, append(chosen, "--dry-run")...)))
	result := succeed(t, env, chosen...)
	require.Equal(t, backfillReport{Rows: 4, Published: 4}, decode[backfillReport](t, result))
	require.Equal(t, result.Stdout, result.Output, "there is no terminal to draw a bar on")

	requireKey(t, env, "key", slices.Concat([]string{first}, pending, []string{first, env.Insert("key", "{}")})...)
	records := env.Kafka.CommittedRecords(t, env.Topic)
	require.Equal(t, records[0].Value, records[4].Value)
	require.Equal(t, records[0].Headers, records[4].Headers)
	require.Equal(t, walsender, env.DB.Walsender(env.Name), "the relay was disturbed:\n%s", relay.Logs())
}

func TestBackfillDrawsABarOnATerminal(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	ids := insertMany(env, "key", 2000)
	cmd := exec.CommandContext(t.Context(), rig.RelayBinary(t), env.Args("backfill", "--all", "--from", "outbox")...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 120})
	require.NoError(t, err)
	defer terminal.Close()
	screen, _ := io.ReadAll(terminal) // Linux ends it with an error
	require.NoError(t, cmd.Wait(), string(screen))
	require.Regexp(t, `\d+% \|.*\| +\( *\d+/2000`, string(screen))
	require.Contains(t, string(screen), "Published: 2000.")
	requireKey(t, env, "key", ids...)
}

func TestBackfillReportsRowsThatItCannotPublish(t *testing.T) {
	t.Parallel()
	env := limitedEnv(t)
	before, large := env.Insert("key", "{}"), insertText(env, "key", tooLarge)
	env.Insert("key", `"behind it"`)
	other := env.Insert("other", "{}")
	env.DB.Exec("INSERT INTO outbox (aggregatetype) VALUES ('no topic')")
	env.StartStreaming("--backfill=none")
	parked := insertText(env, "parked", tooLarge)
	env.Insert("parked", `"must not overtake the letter"`)
	waitParked(t, env, 2)

	result := requireExit(t, env.Run("backfill", "--where", "id <> '"+parked+"'", "--json"), 1, large, "too-large", "invalid-topic")
	require.Equal(t, backfillReport{Rows: 6, Published: 2, Refused: 4}, decode[backfillReport](t, result))
	require.Equal(t, map[string][]string{"key": {before}, "other": {other}}, idsByKey(env.Kafka.Records(t, env.Topic)))
}

func TestBackfillRefusesAnUnclearChoice(t *testing.T) {
	t.Parallel()
	env := rig.NewEnv(t)
	env.Insert("key", "{}")
	for message, flags := range map[string][]string{
		"either --where or --all": nil,
		"either --where":          {"--all", "--where", "true"},
		`"snet" does not exist`:   {"--where", "snet"},
		`"seq" does not exist`:    {"--all", "--order-by", "seq"},
		"public.orders is not":    {"--all", "--from", "orders"},
	} {
		requireExit(t, env.Run(append([]string{"backfill"}, flags...)...), 2, message)
	}
	require.Zero(t, env.Kafka.Count(t, env.Topic))
}
