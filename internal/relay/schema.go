package relay

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"cdc-relay/internal/cleanup"
	"cdc-relay/internal/config"
	"cdc-relay/internal/deadletter"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// standardColumns are those of Debezium's outbox, with the rest of each definition.
var standardColumns = [][2]string{
	{"id", "uuid PRIMARY KEY DEFAULT gen_random_uuid()"},
	{"aggregatetype", "text NOT NULL"},
	{"aggregateid", "text NOT NULL"},
	{"type", "text NOT NULL"},
	{"payload", "jsonb"},
	{"created_at", "timestamptz NOT NULL DEFAULT now()"},
}

// standardTableSQL returns "" if the table's rule needs columns that the standard table lacks.
func (r *Routing) standardTableSQL(name router.TableName) string {
	table := &router.Table{Schema: name.Schema, Name: name.Name}
	var definitions []string
	for _, column := range standardColumns {
		table.Columns = append(table.Columns, router.Column{Name: column[0]})
		definitions = append(definitions, fmt.Sprintf("    %-13s %s", column[0], column[1]))
	}
	if r.outbox.Check(table) != nil {
		return ""
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n%s\n)", slot.Identifier(name.Schema, name.Name), strings.Join(definitions, ",\n"))
}

// CreateTables gives each named table that is missing the standard columns. Once there is a slot it does nothing,
// because a missing table is then a fault that a new one would hide.
func (r *Relay) CreateTables(ctx context.Context) error {
	if found, err := slot.Find(ctx, r.pool, r.cfg.Slot); err != nil || found != nil {
		return err
	}
	sources, err := FindSources(ctx, r.pool, r.cfg, r.router)
	if err != nil {
		return err
	}
	for _, name := range r.router.named {
		sql := r.router.standardTableSQL(name)
		if sources.has(name) || sql == "" || r.router.optional && sources.Publication != nil {
			continue
		}
		switch _, err := r.pool.Exec(ctx, sql); {
		case err == nil:
			r.log.Info("created the table", "table", name.String())
		case !r.router.optional:
			return setupf("create the table %s: %w. cdc-relay setup --print-sql gives the SQL for a DBA", name, err)
		}
	}
	return nil
}

// SetupSQL is a script for a DBA, after which the relay's role needs to own nothing. It connects to nothing.
func SetupSQL(cfg *config.Config) (string, error) {
	routing, err := NewRouting(cfg)
	if err != nil {
		return "", err
	}
	server, err := NewServer(cfg).Config()
	if err != nil {
		return "", err
	}
	role := slot.Identifier(server.User)

	var sql strings.Builder
	fmt.Fprintf(&sql, "-- Run this as an administrator in the database %q. It needs wal_level = logical.\n\n", cmp.Or(server.Database, server.User))
	fmt.Fprintf(&sql, "-- On RDS and Aurora, grant rds_replication to the role instead.\nALTER ROLE %s REPLICATION;\n\n", role)
	privileges := "SELECT"
	if cfg.CleanupAfter > 0 {
		privileges = "SELECT, DELETE"
	}
	var tables []slot.Relation
	for _, name := range routing.named {
		table := slot.Relation{TableName: name}
		tables = append(tables, table)
		if create := routing.standardTableSQL(name); create != "" {
			fmt.Fprintf(&sql, "%s;\n", create)
		}
		fmt.Fprintf(&sql, "GRANT USAGE ON SCHEMA %s TO %s;\nGRANT %s ON %s TO %[2]s;\n\n", slot.Identifier(name.Schema), role, privileges, table.Quoted())
	}
	if routing.outbox != nil {
		fmt.Fprintf(&sql, "%s;\n\n", slot.CreatePublicationSQL(cfg.Publication, tables))
	} else {
		sql.WriteString("-- The connector chooses its tables by pattern. If its publication is missing, cdc-relay check prints the statement.\n\n")
	}
	fmt.Fprintf(&sql, "%s%s;\n%s;\n\n", deadletter.SchemaSQL, markTableSQL,
		fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s;\nGRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %[2]s", slot.StateSchema, role, deadletter.Table+", "+markTable))
	if cfg.CleanupAfter > 0 {
		fmt.Fprintf(&sql, "%s;\n%s;\n\n", cleanup.CreateSQL, cleanup.GrantSQL(role))
	}
	fmt.Fprintf(&sql, "-- The relay creates its slot at the first start, and publishes the rows that exist by then. This would skip them:\n"+
		"-- SELECT pg_create_logical_replication_slot('%s', 'pgoutput');\n", cfg.Slot)
	return sql.String(), nil
}
