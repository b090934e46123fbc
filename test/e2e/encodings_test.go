package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"cdc-relay/decoder"
	"cdc-relay/slot"
	"cdc-relay/test/rig"
)

func TestBytesThatTheServerCannotConvertDoNotStopTheRelay(t *testing.T) {
	t.Parallel()
	const stored, want = `E'\x80\x81\x8d\x8f\x90\x9d\xe9'`, "€\u0081\u008d\u008f\u0090\u009dé"
	env := emptyEnv(t, "ENCODING 'WIN1252'")
	env.DB.Exec(`CREATE TABLE "boîte" (id serial PRIMARY KEY, aggregatetype text, "clé" text, type text, payload text);
		ALTER TABLE "boîte" REPLICA IDENTITY FULL; CREATE PUBLICATION "publiée" FOR TABLE "boîte"`)
	insert := func() {
		env.DB.Exec(`INSERT INTO "boîte" (aggregatetype, "clé", payload) VALUES ($1, 'é', `+stored+`)`, env.Name)
	}
	flags := []string{`--table="boîte"`, "--key-column=clé", "--publication=publiée", "--message-prefix=préfixe", `--backfill-where="clé" = 'é'`}
	insert()
	require.NotContains(t, env.Run(append([]string{"check"}, flags...)...).Output, "cannot be read")
	env.StartStreaming(flags...)
	env.DB.Exec(`SELECT pg_logical_emit_message(true, ` + stored + `, ''); UPDATE "boîte" SET type = 'é'; DELETE FROM "boîte"`)
	insert()
	env.DB.Exec(`SELECT pg_logical_emit_message(true, 'préfixe', json_build_object(
		'id', 1, 'aggregatetype', $1::text, 'clé', 'é', 'payload', `+stored+`)::text)`, env.Name)
	for _, record := range env.Kafka.WaitRecords(t, 3, env.Topic) {
		require.Equal(t, "é", string(record.Key))
		require.Equal(t, want, string(record.Value))
	}
	env.WaitConfirmed()
}

func TestACharacterThatOnlyTheServerCouldConvertBlocksWithAWayOut(t *testing.T) {
	t.Parallel()
	env := emptyEnv(t, "ENCODING 'EUC_JP'")
	env.DB.Exec(rig.OutboxTable)
	relay := env.StartStreaming()
	env.Insert("あ", "{}")
	env.DB.Exec(`INSERT INTO outbox (aggregatetype, aggregateid) VALUES ($1, E'\xa9\xa1')`, env.Name)
	relay.WaitLog("cannot convert to UTF-8", "docs/recovery.md")
	require.Equal(t, "あ", string(env.Kafka.WaitRecords(t, 1, env.Topic)[0].Key))
	relay.Stop()

	rig.Eventually(t, "the slot is free", func() bool { return env.DB.Walsender(env.Name) == 0 })
	env.DB.Exec("SELECT pg_replication_slot_advance($1, pg_current_wal_lsn())", env.Name)
	require.Zero(t, env.Run("setup", "--accept-gap").Code)
	env.StartStreaming()
	id := env.Insert("key", "{}")
	env.WaitConfirmed()
	require.Contains(t, rig.IDs(env.Kafka.Records(t, env.Topic)), id)
}

func TestSingleBytesAreConvertedAsTheServerWould(t *testing.T) {
	t.Parallel()
	db := rig.SharedPostgres(t).NewDatabase(t)
	db.Exec(`CREATE FUNCTION converted(stored bytea, encoding name) RETURNS text LANGUAGE plpgsql AS $$
		BEGIN RETURN convert_from(stored, encoding); EXCEPTION WHEN untranslatable_character THEN RETURN ''; END $$`)
	encodings := rig.Values[string](db, `
		SELECT pg_encoding_to_char(n)::text FROM generate_series(1, pg_char_to_encoding('KOI8U')) AS n WHERE pg_encoding_max_length(n) = 1`)
	require.Contains(t, strings.Join(encodings, " "), "WIN1252")
	for _, encoding := range encodings {
		text, err := slot.NewTranscoder(encoding)
		require.NoError(t, err)
		for i, want := range rig.Values[string](db, "SELECT converted(set_byte('x', 0, n), $1) FROM generate_series(128, 255) AS n", encoding) {
			var row decoder.Message
			require.NoError(t, row.Decode(text.Rewrite(decoder.AppendInsert(nil, 1, decoder.Tuple{{byte(128 + i)}}), new([]byte))))
			if got := string(row.New[0]); want != "" && got != want {
				t.Errorf("%s %#x gives %+q, and the server %+q", encoding, 128+i, got, want)
			}
		}
	}
}
