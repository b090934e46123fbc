package deadletter

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"cdc-relay/internal/config"
	"cdc-relay/internal/kafka"
	"cdc-relay/router"
)

// routingDigest changes with the settings that give an event its topic and key.
func routingDigest(cfg *config.Config) ([]byte, error) {
	settings, err := json.Marshal([]any{cfg.Rule, cfg.Table, cfg.Tables, cfg.Connect})
	digest := sha256.Sum256(settings)
	return digest[:8], err
}

var (
	noRecord = &kafka.Refusal{Reason: kafka.Malformed, Detail: "the present config gives no record for it"}
	untried  = &kafka.Refusal{Reason: kafka.Waiting, Detail: "it has not been tried under the present config"}
)

// route keeps a letter that the config leaves out, since the config may be the mistake.
func (k *Keeper) route(source *router.Source, record *router.Record) *kafka.Refusal {
	publish, refusal := k.Route(source, record)
	if !publish {
		record.Reset()
		return noRecord
	}
	return refusal
}

// reroute gives letters that were parked under other settings their present topic and key. It comes before the stream,
// whose events of that topic and key would otherwise overtake them.
func (k *Keeper) reroute(ctx context.Context, s *store) error {
	for after := int64(0); ; {
		rows, _ := s.conn.Query(ctx, `
			SELECT id FROM (
				SELECT id, sum(size) OVER (ORDER BY id) - size AS before FROM `+Table+`
				WHERE relay = $1 AND state = 'parked' AND routing <> $2 AND format <= $3 AND id > $4 ORDER BY id LIMIT $5
			) AS next WHERE before < $6 ORDER BY id`, s.relay, s.routing, Format, after, maxRetriesPerRound, maxRetryBytes)
		ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
		if err != nil || len(ids) == 0 {
			return err
		}
		after = ids[len(ids)-1]
		sources, err := Sources(ctx, s.conn, ids)
		if err != nil {
			return err
		}
		var batch pgx.Batch
		var record router.Record
		for id, source := range sources {
			reason := cmp.Or(k.route(source, &record), untried)
			topic := printable(record.Topic)
			// What the broker has said of the same topic still holds.
			batch.Queue(`
				UPDATE `+Table+` SET reason = $1, detail = $2
				WHERE id = $3 AND ($1 <> 'waiting' OR reason IN ('malformed', 'invalid-topic') OR topic IS DISTINCT FROM $4)`,
				reason.Reason, printable([]byte(reason.Detail)), id, topic)
			batch.Queue(`UPDATE `+Table+` SET routing = $1, topic = $2, key = $3 WHERE id = $4`, s.routing, topic, bytes.Clone(record.Key), id)
		}
		if err := s.conn.SendBatch(ctx, &batch).Close(); err != nil {
			return err
		}
	}
}
