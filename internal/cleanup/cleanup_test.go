package cleanup

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/stretchr/testify/require"

	"cdc-relay/internal/config"
	"cdc-relay/slot"
	"cdc-relay/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// fixture is a keyless outbox whose relay has always confirmed everything.
type fixture struct {
	*Cleaner
	t   *testing.T
	db  *rig.Database
	gap string
	// atWait runs once, between the next round's snapshot and its deletions.
	atWait func(pglogrepl.LSN)
}

const (
	plainOutbox       = `CREATE TABLE outbox (name text, at timestamptz DEFAULT now());`
	partitionedOutbox = `CREATE TABLE outbox (name text, at timestamptz DEFAULT now()) PARTITION BY RANGE (at);
		CREATE TABLE past PARTITION OF outbox FOR VALUES FROM (MINVALUE) TO ('2001-01-01');
		CREATE TABLE present PARTITION OF outbox FOR VALUES FROM ('2002-01-01') TO ('2999-01-01');`
)

func newFixture(t *testing.T, pg *rig.Postgres, schema string) *fixture {
	db := pg.NewDatabase(t)
	db.Exec(schema)
	f := &fixture{t: t, db: db}
	f.Cleaner = &Cleaner{
		Cleanup: config.Cleanup{CleanupAfter: time.Microsecond},
		DB:      db.Pool, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Relay: "relay", warned: map[uint32]bool{},
		HasConfirmed: func(ctx context.Context, lsn pglogrepl.LSN) bool {
			if f.atWait != nil {
				f.atWait(lsn)
				f.atWait = nil
			}
			return ctx.Err() == nil
		},
		Tables: func(ctx context.Context) ([]Table, error) {
			all, err := slot.Relations(ctx, db.Pool)
			return []Table{{all[slices.IndexFunc(all, func(r slot.Relation) bool { return r.Name == "outbox" })], f.gap}}, err
		},
	}
	return f
}

func (f *fixture) insert(name string) { f.db.Exec("INSERT INTO outbox VALUES ($1)", name) }

// acceptGap makes the rows so far ones that the stream has not had.
func (f *fixture) acceptGap() { f.gap += "x" }

func (f *fixture) giveWord() {
	f.CleanupUnprovenBefore.Time = rig.Value[time.Time](f.db, "SELECT now()")
}

// leaves runs two rounds, of which the first marks the rows' age, and checks what is left.
func (f *fixture) leaves(names ...string) {
	f.t.Helper()
	for range 2 {
		require.NoError(f.t, f.round(f.t.Context()))
	}
	require.ElementsMatch(f.t, names, rig.Values[string](f.db, "SELECT name::text FROM outbox"))
}

func (f *fixture) exists(table string) bool {
	return rig.Value[bool](f.db, "SELECT to_regclass($1) IS NOT NULL", table)
}

// The cases run in turn, because an open transaction holds back the whole server's horizon.
func TestRounds(t *testing.T) {
	pg := rig.InitPostgres(t, rig.PostgresOptions{Settings: map[string]string{"autovacuum": "off"}})
	rig.Output(t, pg.Command("pg_resetwal", "--epoch=3", pg.DataDir)) // so that xmin and the full id differ
	pg.Start()
	run := func(name, schema string, test func(t *testing.T, f *fixture)) {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t, pg, schema)) })
	}

	run("rows go in batches, frozen ones too", plainOutbox, func(_ *testing.T, f *fixture) {
		f.db.Exec("INSERT INTO outbox SELECT repeat('x', 1000) FROM generate_series(1, 3000)")
		f.db.Exec("VACUUM FREEZE outbox")
		f.leaves()
	})
	run("nothing goes before it is confirmed", plainOutbox, func(t *testing.T, f *fixture) {
		f.CleanupAgeColumn = "at"
		f.insert("waiting")
		committed := f.db.CurrentLSN()
		ctx, cancel := context.WithCancel(t.Context())
		f.atWait = func(lsn pglogrepl.LSN) { require.GreaterOrEqual(t, lsn, committed); cancel() }
		require.ErrorIs(t, f.round(ctx), context.Canceled)
		require.Equal(t, 1, rig.Value[int](f.db, "SELECT count(*) FROM outbox"))
	})
	run("a transaction that commits after the snapshot keeps its rows", plainOutbox, func(t *testing.T, f *fixture) {
		f.CleanupAgeColumn = "at"
		f.insert("early")
		late := f.db.Begin()
		_, err := late.Exec(t.Context(), `INSERT INTO outbox VALUES ('late', '2000-01-01');
			SAVEPOINT s; INSERT INTO outbox VALUES ('nested', '2000-01-01'); RELEASE s`)
		require.NoError(t, err)
		f.db.Exec("SELECT pg_current_xact_id()")
		f.atWait = func(pglogrepl.LSN) { require.NoError(t, late.Commit(t.Context())) }
		require.NoError(t, f.round(t.Context()))
		require.ElementsMatch(t, []string{"late", "nested"}, rig.Values[string](f.db, "SELECT name::text FROM outbox"))
		f.leaves()
	})
	run("age counts from the first sight", plainOutbox, func(_ *testing.T, f *fixture) {
		f.CleanupAfter = time.Hour
		f.insert("old")
		f.leaves("old")
		f.db.Exec("UPDATE cdc_relay.cleanup_marks SET taken_at = taken_at - interval '61 minutes'")
		f.insert("young")
		f.leaves("young")
	})
	run("age comes from a column", plainOutbox, func(_ *testing.T, f *fixture) {
		f.CleanupAfter, f.CleanupAgeColumn = time.Hour, "at"
		f.db.Exec("INSERT INTO outbox VALUES ('old', now() - interval '61 minutes'), ('young', now()), ('ageless', NULL)")
		f.leaves("young", "ageless")
	})
	run("the operator's word covers one gap", plainOutbox, func(_ *testing.T, f *fixture) {
		f.insert("before the slot")
		f.acceptGap()
		f.leaves("before the slot")
		f.insert("streamed")
		f.db.Exec("VACUUM (FULL, FREEZE) outbox")
		f.leaves("before the slot")
		f.giveWord()
		f.leaves()
		f.insert("in a later gap")
		f.acceptGap()
		f.leaves("in a later gap")
	})
	for _, renewal := range []string{"UPDATE outbox SET at = now()", "ALTER TABLE outbox ALTER name TYPE varchar(50)"} {
		for _, surveyedFirst := range []bool{true, false} {
			run(fmt.Sprint("an unproven row stays after ", renewal, surveyedFirst), plainOutbox, func(_ *testing.T, f *fixture) {
				f.insert("old")
				f.acceptGap()
				if surveyedFirst {
					f.leaves("old")
				}
				f.db.Exec(renewal)
				f.leaves("old")
				f.insert("streamed")
				f.leaves("old")
			})
		}
	}
	run("an open transaction does not hide a renewed row", plainOutbox, func(t *testing.T, f *fixture) {
		f.insert("old")
		f.acceptGap()
		f.leaves("old")
		open := f.db.Begin()
		_, err := open.Exec(t.Context(), "INSERT INTO outbox VALUES ('open')")
		require.NoError(t, err)
		f.insert("newer")
		f.db.Exec("UPDATE outbox SET at = now() WHERE name = 'old'")
		f.leaves("old", "newer")
		require.NoError(t, open.Commit(t.Context()))
		f.db.Exec("UPDATE outbox SET at = now() WHERE name = 'old'")
		f.leaves("old", "newer", "open")
	})
	run("a locked row is left for later", plainOutbox, func(t *testing.T, f *fixture) {
		f.insert("locked")
		holder := f.db.Begin()
		_, err := holder.Exec(t.Context(), "SELECT FROM outbox FOR UPDATE")
		require.NoError(t, err)
		f.leaves("locked")
		require.NoError(t, holder.Commit(t.Context()))
		f.leaves()
	})
	run("a child by inheritance is not the outbox", plainOutbox+"CREATE TABLE child () INHERITS (outbox)", func(_ *testing.T, f *fixture) {
		f.db.Exec("INSERT INTO child VALUES ('child')")
		f.insert("parent")
		f.leaves("child")
	})

	run("rows that came with a partition stay", partitionedOutbox, func(_ *testing.T, f *fixture) {
		f.insert("streamed")
		f.leaves()
		f.db.Exec("CREATE TABLE loaded (LIKE outbox)")
		f.db.Exec("INSERT INTO loaded VALUES ('loaded', '2001-02-01')")
		f.db.Exec("ALTER TABLE outbox ATTACH PARTITION loaded FOR VALUES FROM ('2001-02-01') TO ('2001-03-01')")
		f.db.Exec(`CREATE TABLE at_once AS SELECT 'at once'::text AS name, '2001-03-01'::timestamptz AS at;
			ALTER TABLE outbox ATTACH PARTITION at_once FOR VALUES FROM ('2001-03-01') TO ('2001-04-01');
			CREATE UNLOGGED TABLE unlogged PARTITION OF outbox FOR VALUES FROM ('2001-04-01') TO ('2001-05-01')`)
		f.db.Exec("INSERT INTO outbox VALUES ('unlogged', '2001-04-01')")
		f.db.Exec("ALTER TABLE outbox DETACH PARTITION present")
		f.db.Exec("INSERT INTO present VALUES ('detached')")
		f.db.Exec("ALTER TABLE outbox ATTACH PARTITION present DEFAULT")
		f.leaves("loaded", "at once", "unlogged", "detached")
		f.db.Exec("ALTER TABLE unlogged SET LOGGED")
		f.CleanupPartitions = true
		f.leaves("loaded", "at once", "unlogged", "detached")
	})
	run("a partition created later is not doubted", partitionedOutbox, func(_ *testing.T, f *fixture) {
		f.acceptGap()
		f.leaves()
		f.db.Exec("CREATE TABLE later PARTITION OF outbox DEFAULT")
		f.db.Exec("INSERT INTO outbox VALUES ('streamed', '2001-06-01')")
		f.leaves()
	})
	run("only a partition whose time is over is dropped", partitionedOutbox, func(t *testing.T, f *fixture) {
		f.CleanupPartitions = true
		f.db.Exec(`CREATE TABLE rest PARTITION OF outbox DEFAULT;
			CREATE TABLE endless PARTITION OF outbox FOR VALUES FROM ('2999-01-01') TO ('infinity')`)
		f.db.Exec("INSERT INTO outbox VALUES ('past', '2000-01-01'), ('rest', '2001-06-01'), ('present', now())")
		f.leaves("present")
		require.Equal(t, []bool{false, true, true}, []bool{f.exists("past"), f.exists("rest"), f.exists("endless")})
	})
	run("a late row keeps its partition", partitionedOutbox, func(t *testing.T, f *fixture) {
		f.CleanupPartitions = true
		late := f.db.Begin()
		_, err := late.Exec(t.Context(), "INSERT INTO outbox VALUES ('late', '2000-01-01')")
		require.NoError(t, err)
		f.leaves()
		require.True(t, f.exists("past"), "while the writer is open")
		f.atWait = func(pglogrepl.LSN) { require.NoError(t, late.Commit(t.Context())) }
		require.NoError(t, f.round(t.Context()))
		require.True(t, f.exists("past"), "while its row is not confirmed")
		f.leaves()
		require.False(t, f.exists("past"))
	})
}
