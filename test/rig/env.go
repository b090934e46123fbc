package rig

import (
	"slices"
	"strings"
)

// OutboxTable creates the standard outbox.
const OutboxTable = `CREATE TABLE outbox (
	id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text, aggregateid text, type text, payload jsonb)`

// Env is one test's database, cluster and names. Change its fields before starting a relay, for example to put a
// proxy or another role in PostgresURL.
type Env struct {
	DB    *Database
	Kafka *Kafka
	// Name is unique. It is the relay's --name and --slot, and the aggregatetype of the events that Insert writes.
	Name        string
	Topic       string   // where those events go by default
	PostgresURL string   // for --postgres
	Brokers     string   // for --kafka
	Variables   []string // the relay's environment, as NAME=value
	Release     bool     // see RelayOptions

	t T
}

// NewEnv returns a new database with the standard outbox, on the shared servers.
func NewEnv(t T) *Env {
	t.Helper()
	return NewEnvOn(t, SharedPostgres(t), SharedKafka(t))
}

// NewEnvOn returns a new database with the standard outbox, on the given servers.
func NewEnvOn(t T, pg *Postgres, kafka *Kafka) *Env {
	t.Helper()
	env := NewBareEnv(t, pg.NewDatabase(t), kafka)
	env.DB.Exec(OutboxTable)
	return env
}

// NewBareEnv uses a database as it is.
func NewBareEnv(t T, db *Database, kafka *Kafka) *Env {
	name := UniqueName("relay")
	return &Env{
		t: t, DB: db, Kafka: kafka, Name: name, Topic: "outbox.event." + name, PostgresURL: db.URL, Brokers: kafka.Bootstrap(),
	}
}

// Args returns args followed by --postgres, --kafka, --name and --slot, apart from those that args has.
func (e *Env) Args(args ...string) []string {
	all := slices.Clone(args)
	for _, flag := range [][]string{{"--postgres", e.PostgresURL}, {"--kafka", e.Brokers}, {"--name", e.Name}, {"--slot", e.Name}} {
		if !slices.ContainsFunc(args, func(arg string) bool { return arg == flag[0] || strings.HasPrefix(arg, flag[0]+"=") }) {
			all = append(all, flag...)
		}
	}
	return all
}

// StartVerb starts any verb, with Args, and does not wait.
func (e *Env) StartVerb(args ...string) *Relay {
	e.t.Helper()
	return StartRelay(e.t, RelayOptions{Args: e.Args(args...), Env: e.Variables, Release: e.Release})
}

// Run runs a verb, with Args, to its end.
func (e *Env) Run(args ...string) Result {
	e.t.Helper()
	return e.StartVerb(args...).Result()
}

// Start starts `cdc-relay run` and does not wait.
func (e *Env) Start(flags ...string) *Relay {
	e.t.Helper()
	return e.StartVerb(append([]string{"run"}, flags...)...)
}

// StartStreaming starts `cdc-relay run`, and waits until a new connection streams from the slot.
func (e *Env) StartStreaming(flags ...string) *Relay {
	e.t.Helper()
	previous := e.DB.Walsender(e.Name)
	relay := e.Start(flags...)
	relay.Eventually("the relay streams from its slot", func() bool {
		walsender := e.DB.Walsender(e.Name)
		return walsender != 0 && walsender != previous
	})
	return relay
}

// Insert commits one outbox row, and returns its id.
func (e *Env) Insert(key, payload string) string {
	e.t.Helper()
	return Value[string](e.DB,
		"INSERT INTO outbox (aggregatetype, aggregateid, type, payload) VALUES ($1, $2, 'Created', $3) RETURNING id::text",
		e.Name, key, payload)
}

// Emit commits one message event with the prefix outbox, and returns its id.
func (e *Env) Emit(key, payload string) string {
	e.t.Helper()
	return Value[string](e.DB, `
		SELECT id::text FROM gen_random_uuid() id, pg_logical_emit_message(true, 'outbox', json_build_object(
			'id', id, 'aggregatetype', $1::text, 'aggregateid', $2::text, 'type', 'Created', 'payload', $3::json)::text)`,
		e.Name, key, payload)
}

// WaitConfirmed waits until the slot has passed everything that is committed now.
func (e *Env) WaitConfirmed() {
	e.t.Helper()
	lsn := e.DB.CurrentLSN()
	Eventually(e.t, "the slot is confirmed up to "+lsn.String(), func() bool { return e.DB.ConfirmedLSN(e.Name) >= lsn })
}
