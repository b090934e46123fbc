package preflight

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"cdc-relay/decoder"
	"cdc-relay/internal/config"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// sampledRows is how many rows of each table are routed, to find the topics.
const sampledRows = 500

// pollersMark matches the columns in which polling relays mark their progress.
var pollersMark = regexp.MustCompile(`(?i)^(is_?)?(sent|published|processed|dispatched|delivered)(_?(at|on))?$`)

type tableRights struct {
	Owner         string // quoted
	Owns, MayRead bool
	HasIdentity   bool
}

func (c *checker) rightsOn(ctx context.Context, table slot.Relation) (r tableRights, err error) {
	err = c.pool.QueryRow(ctx, `
		SELECT relowner::regrole::text, pg_has_role(relowner, 'usage'),
		       has_table_privilege(oid, 'select') AND has_schema_privilege(relnamespace, 'usage'),
		       relreplident = 'f' OR pg_get_replica_identity_index(oid) IS NOT NULL OR relkind = 'p'
		FROM pg_class WHERE oid = $1`, table.OID).Scan(&r.Owner, &r.Owns, &r.MayRead, &r.HasIdentity)
	return r, err
}

func (c *checker) checkTables(ctx context.Context) error {
	if err := errors.Join(c.sources.Check(), c.sources.CheckColumns(ctx, c.pool)); err != nil {
		c.addError("table", err)
		return nil
	}
	tables := c.sources.Published()
	if len(tables) == 0 && c.cfg.MessagePrefix == "" {
		c.add("table", Warning, "no published table matches the connector's lists, so only messages can give events", "Check table.include.list and the publication.")
	} else if len(tables) == 0 {
		c.add("table", OK, "there is none, so only messages give events")
	}
	for _, table := range tables {
		if err := c.checkTable(ctx, table); err != nil {
			return err
		}
	}
	if c.slot == nil {
		if err := c.inspector.CheckBackfill(ctx); err != nil {
			c.addError("backfill", err)
		}
	}
	return nil
}

func (c *checker) checkTable(ctx context.Context, relation slot.Relation) error {
	table, err := c.sources.Describe(ctx, c.pool, relation)
	if err != nil {
		return err
	}
	c.add("table", OK, table.String())
	for _, column := range table.Columns {
		if pollersMark.MatchString(column.Name) {
			c.add("table", Warning, fmt.Sprintf("nothing will update %s.%s any more, because the relay only reads the WAL", table, column.Name),
				"Change any job that deletes or alerts by that column, and drop a partial index on it, which would now only grow.")
		}
	}

	rights, err := c.rightsOn(ctx, relation)
	if err != nil || !rights.MayRead {
		return err
	}
	return c.sampleTopics(ctx, relation, table)
}

func columnList(table *router.Table) string {
	names := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		names[i] = slot.Identifier(column.Name)
	}
	return strings.Join(names, ", ")
}

// sampleTopics routes some rows as the relay would, and notes their topics.
func (c *checker) sampleTopics(ctx context.Context, relation slot.Relation, table *router.Table) error {
	pooled, err := c.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack() // its encoding is about to change
	defer slot.Close(conn)
	text, err := slot.PassBytesThrough(ctx, conn.PgConn())
	if err != nil {
		return err
	}
	query := fmt.Sprintf("SELECT %s FROM %s LIMIT %d", columnList(table), relation.Quoted(), sampledRows)
	rows := conn.PgConn().ExecParams(ctx, text.Encode(query), nil, nil, nil, nil)
	event := router.Event{Source: router.Source{Table: table}}
	var record router.Record
	var unroutable string
	for rows.NextRow() {
		event.Data = text.Rewrite(decoder.AppendInsert(nil, relation.OID, rows.Values()), new([]byte))
		if err := event.Change.Decode(event.Data); err != nil {
			return err
		}
		if publish, refusal := c.routing.Record(&event, &record); refusal != nil {
			unroutable = fmt.Sprintf("a row like the one with id %q would become a dead letter: %s", record.ID, refusal.Detail)
		} else if publish {
			c.topics[string(record.Topic)] = true
		}
	}
	if _, err := rows.Close(); err != nil {
		c.add("table", Warning, fmt.Sprintf("the rows of %s cannot be read, so a backfill would fail: %v", table, err), "Give --backfill none, or remove the cause.")
	} else if unroutable != "" {
		c.add("table", Warning, unroutable, "Correct what the application writes, or the relay's settings.")
	}
	return nil
}

func (c *checker) checkPublication(ctx context.Context) error {
	publication, tables := c.sources.Publication, c.sources.Published()
	if publication == nil {
		return c.checkMissingPublication(ctx, tables)
	}
	var publishesChanges bool
	err := c.pool.QueryRow(ctx, `SELECT pubupdate OR pubdelete FROM pg_publication WHERE oid = $1`, publication.OID).Scan(&publishesChanges)
	if err != nil {
		return err
	}
	before := len(c.Report)
	for _, table := range tables {
		rights, err := c.rightsOn(ctx, table)
		if err != nil {
			return err
		}
		if publishesChanges && !rights.HasIdentity {
			c.add("publication", Warning, fmt.Sprintf("it publishes updates or deletes, which therefore fail on %s for lack of a primary key", table),
				fmt.Sprintf("ALTER PUBLICATION %s SET (publish = 'insert');", slot.Identifier(publication.Name)))
		}
	}
	if len(c.Report) == before {
		c.add("publication", OK, publication.Name+" exists")
	}
	return nil
}

func (c *checker) checkMissingPublication(ctx context.Context, tables []slot.Relation) error {
	var obstacle string
	if !c.server.MayCreate {
		obstacle = "the role lacks CREATE on the database"
	}
	for _, table := range tables {
		rights, err := c.rightsOn(ctx, table)
		if err != nil {
			return err
		}
		if !rights.Owns {
			obstacle = fmt.Sprintf("%s belongs to %s", table, rights.Owner)
		}
	}
	if rule := c.cfg.Publish; rule != nil && rule.Tables == config.AllTables && !c.server.Superuser {
		obstacle = "one of all tables needs a superuser"
	}
	create, err := c.sources.PublicationSQL(ctx, c.pool)
	if err != nil {
		return err
	}
	create += "; -- as an administrator"
	if c.sources.Check() != nil { // the statement would leave the missing tables out
		create = "cdc-relay setup --print-sql gives the SQL for the table and the publication."
	}
	switch {
	case c.slot != nil:
		c.add("publication", Error, c.cfg.Publication+" does not exist, though the slot does, and a slot cannot be read with a younger publication",
			"Give the slot's own publication with --publication. If that is gone, run cdc-relay setup --accept-gap.")
	case !c.cfg.CreatePublication:
		c.add("publication", Error, c.cfg.Publication+" does not exist, and create-publication is off", create)
	case obstacle != "":
		c.add("publication", Error, c.cfg.Publication+" does not exist, and the relay cannot create it: "+obstacle, create)
	default:
		c.add("publication", OK, c.cfg.Publication+" will be created")
	}
	return nil
}
