package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/test/rig"
)

const (
	publication = "bench"
	keys        = 10_000
)

// backlog is a database whose WAL holds a load, and a slot from before it that each run copies.
type backlog struct {
	load
	db     *rig.Database
	end    pglogrepl.LSN
	shared *topics // a thousand topics take too long to create for each run
}

// newOutbox creates a database with an empty outbox and its publication, and frees its disk space when t ends.
func (l *lab) newOutbox(t rig.T, payloadType string) *rig.Database {
	admin := l.pg.Database(t, "postgres")
	var db *rig.Database
	t.Cleanup(func() { // after NewDatabase's own, which drops the slots
		admin.Exec("DROP DATABASE " + db.Name + " (FORCE)")
		admin.Exec("CHECKPOINT")
	})
	db = l.pg.NewDatabase(t)
	db.Exec(strings.Replace(rig.OutboxTable, "jsonb", payloadType, 1))
	db.Exec("CREATE PUBLICATION " + publication + " FOR TABLE outbox WITH (publish = 'insert')")
	return db
}

func createSlot(db *rig.Database, name string) {
	db.Exec("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", name)
}

// dropSlot also waits for the contender's sessions to end.
func dropSlot(t rig.T, db *rig.Database, name string) {
	rig.Eventually(t, "the slot is dropped", func() bool {
		_, err := db.Pool.Exec(context.Background(),
			"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", name)
		return err == nil && rig.Value[bool](db,
			"SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND application_name <> 'rig'")
	})
}

func (l *lab) buildBacklog(t rig.T, content load) *backlog {
	started, payloadType, cast := time.Now(), "jsonb", "$1::text[]::jsonb[]"
	if content.binary {
		payloadType, cast = "bytea", "$1::text[]::bytea[]"
	}
	b := &backlog{load: content, db: l.newOutbox(t, payloadType)}
	pool := payloads(b.payload, b.events)
	if b.messages {
		// Debezium parses a message and prints it again without spaces.
		compact := strings.NewReplacer(": ", ":", ", ", ",")
		for i := range pool {
			pool[i] = compact.Replace(pool[i])
		}
		payloadType, cast = "json", "$1::text[]::json[]"
	}
	b.db.Exec("CREATE UNLOGGED TABLE pool (body " + payloadType + ", n bigint PRIMARY KEY)")
	b.db.Exec("INSERT INTO pool SELECT * FROM unnest("+cast+") WITH ORDINALITY", pool)
	b.db.Exec("ANALYZE pool")
	if !b.backfill {
		createSlot(b.db, b.db.Name)
	}
	b.db.Exec(`INSERT INTO outbox (aggregatetype, aggregateid, type, payload)
		SELECT 'refused', 'parked-' || i, 'Created', body FROM generate_series(1, $1::int) i, pool WHERE n = 1`, b.parked)
	b.db.Exec(b.fillSQL(len(pool)))
	b.end = b.db.CurrentLSN()
	if b.backfill {
		b.db.Exec("VACUUM outbox") // or the first reader would set the hint bits for all others
	} else {
		b.db.Exec("TRUNCATE outbox") // only the WAL is read, so the rows need not be written to disk during a run
	}
	if b.topics > 1 {
		b.shared = l.createTopics(t, b.topics)
	}
	l.progress("built a backlog of %d events in %.1fs", b.events, time.Since(started).Seconds())
	return b
}

func (b *backlog) fillSQL(poolSize int) string {
	key := fmt.Sprintf("'order-' || i %% %d", keys)
	if b.hotKey {
		key = "'order-0'"
	}
	topic := fmt.Sprintf("'t' || i %% %d", b.topics)
	write := fmt.Sprintf("INSERT INTO outbox (aggregatetype, aggregateid, type, payload) SELECT %s, %s, 'Created', body", topic, key)
	if b.messages {
		write = fmt.Sprintf(`PERFORM pg_logical_emit_message(true, 'outbox', json_build_object(
			'id', gen_random_uuid(), 'aggregatetype', %s, 'aggregateid', %s, 'type', 'Created', 'payload', body)::text)`, topic, key)
	}
	return fmt.Sprintf(`DO $$ BEGIN
		FOR i IN 1..%[1]d LOOP
			%[2]s FROM pool WHERE n = 1 + i %% %[3]d;
			IF i %% %[4]d = 0 AND i < %[1]d THEN
				SET LOCAL synchronous_commit = off;
				COMMIT;
			END IF;
		END LOOP;
	END $$`, b.events, write, poolSize, b.perTransaction)
}

// copySlot returns the name of a slot that has the whole backlog ahead of it. For a backfill it is yet to be created.
func (b *backlog) copySlot(t rig.T) string {
	name := rig.UniqueName("run")
	if !b.backfill {
		b.db.Exec("SELECT pg_copy_logical_replication_slot($1, $2)", b.db.Name, name)
	}
	t.Cleanup(func() { dropSlot(t, b.db, name) })
	return name
}
