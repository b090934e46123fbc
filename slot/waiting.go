package slot

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"cdc-relay/decoder"
	"cdc-relay/router"
)

// CountWaiting counts the router's events in an inactive slot, and leaves them there. In a long backlog it stops
// early, so a count above zero may be short.
func CountWaiting(ctx context.Context, db Querier, name, publication string, r router.Router) (int, error) {
	// The server stores its whole answer before it sends any, so ask for little at first.
	for limit := int64(10_000); ; limit *= 10 {
		rows, _ := db.Query(ctx, `
			SELECT data FROM pg_logical_slot_peek_binary_changes($1, NULL, $2,
				'proto_version', '1', 'publication_names', $3, 'messages', 'true')`, name, limit, Identifier(publication))
		var data []byte
		var message decoder.Message
		captured, events := map[uint32]bool{}, 0
		read, err := pgx.ForEachRow(rows, []any{&data}, func() error {
			if err := message.Decode(data); err != nil {
				return err
			}
			if table := message.Relation; message.Kind == decoder.Relation {
				captured[table.RelationID] = table.Namespace != StateSchema && r.Captures(table.Namespace, table.RelationName)
			}
			if message.Kind == decoder.Insert && captured[message.RelationID] ||
				message.Kind == decoder.Logical && message.Transactional && r.Accepts(message.Prefix) {
				events++
			}
			return nil
		})
		if err != nil {
			return 0, fmt.Errorf("look into slot %q: %w", name, err)
		}
		if events > 0 || read.RowsAffected() < limit {
			return events, nil
		}
	}
}
