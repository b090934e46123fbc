package slot

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"cdc-relay/router"
)

// Publication is a publication as the catalog shows it.
type Publication struct {
	Name    string
	OID     uint32
	Inserts bool
	Members map[router.TableName]Member // under the names that their rows carry in the stream
}

// Member is a table of a publication.
type Member struct {
	// Membership changes when the table leaves the publication and joins it again, or another table takes its name.
	Membership string
	Columns    []string // nil before PostgreSQL 15, which sends all but generated ones
	RowFilter  string
}

// FindPublication returns nil if there is no such publication.
func FindPublication(ctx context.Context, db Querier, name string) (*Publication, error) {
	p := Publication{Name: name, Members: map[router.TableName]Member{}}
	var hasSchemas bool
	err := db.QueryRow(ctx, `
		SELECT oid, pubinsert, to_regclass('pg_catalog.pg_publication_namespace') IS NOT NULL
		FROM pg_publication WHERE pubname = $1`, name).Scan(&p.OID, &p.Inserts, &hasSchemas)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up publication %q: %w", name, err)
	}
	bySchema := "NULL"
	if hasSchemas {
		bySchema = "(SELECT oid FROM pg_publication_namespace WHERE pnpubid = $2 AND pnnspid = n.oid)"
	}
	rows, _ := db.Query(ctx, `
		SELECT t.schemaname, t.tablename, to_jsonb(t) -> 'attnames', coalesce(to_jsonb(t) ->> 'rowfilter', ''),
		       concat_ws('/', c.oid, coalesce((SELECT oid FROM pg_publication_rel WHERE prpubid = $2 AND prrelid = c.oid), `+bySchema+`))
		FROM pg_publication_tables AS t
		JOIN pg_namespace AS n ON n.nspname = t.schemaname
		JOIN pg_class AS c ON c.relnamespace = n.oid AND c.relname = t.tablename
		WHERE t.pubname = $1`, name, p.OID)
	var table router.TableName
	var member Member
	_, err = pgx.ForEachRow(rows, []any{&table.Schema, &table.Name, &member.Columns, &member.RowFilter, &member.Membership}, func() error {
		p.Members[table], member = member, Member{}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the tables of publication %q: %w", name, err)
	}
	return &p, nil
}

// Delivers returns an error, with its fix, unless the publication sends every insert into the table under its name.
func (p *Publication) Delivers(table Relation) error {
	member, isMember := p.Members[table.TableName]
	alter := "ALTER PUBLICATION " + Identifier(p.Name)
	switch {
	case !p.Inserts:
		return fmt.Errorf("publication %q does not publish inserts. Run %s SET (publish = 'insert')", p.Name, alter)
	case !isMember && table.Partitioned:
		return fmt.Errorf("publication %q does not deliver the partitioned table %s under that name. Run %s SET (publish_via_partition_root = true), "+
			"and if it lacks the table, %s ADD TABLE %s", p.Name, table, alter, alter, table.Quoted())
	case !isMember:
		return fmt.Errorf("publication %q lacks the table %s. Run %s ADD TABLE %s", p.Name, table, alter, table.Quoted())
	case member.RowFilter != "":
		return fmt.Errorf("publication %q leaves out rows of %s with a row filter. Use a publication without one", p.Name, table)
	}
	return nil
}

// CreatePublicationSQL publishes inserts only. Publishing more would make the application's updates and deletes fail
// on a table without a replica identity.
func CreatePublicationSQL(name string, tables []Relation) string {
	return PublicationOptions{}.SQL(name, tables)
}

// PublicationOptions depart from that publication.
type PublicationOptions struct {
	AllTables   bool // in place of a list
	Updates     bool // only for tables that have a replica identity
	ByPartition bool
}

// SQL creates the publication.
func (o PublicationOptions) SQL(name string, tables []Relation) string {
	var quoted []string
	for _, table := range tables {
		quoted = append(quoted, table.Quoted())
	}
	sql, operations := "CREATE PUBLICATION "+Identifier(name), "insert"
	if o.AllTables {
		sql += " FOR ALL TABLES"
	} else if len(tables) > 0 {
		sql += " FOR TABLE " + strings.Join(quoted, ", ")
	}
	if o.Updates {
		operations += ", update"
	}
	return fmt.Sprintf("%s WITH (publish = '%s', publish_via_partition_root = %t)", sql, operations, !o.ByPartition)
}

// CatalogDigest is cheap to take, and changes whenever the publication does, or the identity or the unstreamed
// partitions of one of the tables.
func CatalogDigest(ctx context.Context, db Querier, version int, publication string, tables []router.TableName) (string, error) {
	var schemas, names []string
	for _, table := range tables {
		schemas, names = append(schemas, table.Schema), append(names, table.Name)
	}
	bySchema := "''"
	if version >= 15 {
		bySchema = "(SELECT array_agg(oid ORDER BY oid) FROM pg_publication_namespace WHERE pnpubid = p.oid)"
	}
	var digest string
	err := db.QueryRow(ctx, `
		SELECT concat(
			(SELECT concat(p, (SELECT array_agg(oid ORDER BY oid) FROM pg_publication_rel WHERE prpubid = p.oid), `+bySchema+`)
			 FROM pg_publication AS p WHERE pubname = $1),
			(SELECT array_agg((c.oid, c.relpersistence, c.relispartition, `+unstreamedSQL+`) ORDER BY c.oid)
			 FROM unnest($2::name[], $3::name[]) AS t(schema, name)
			 JOIN pg_namespace AS n ON n.nspname = t.schema
			 JOIN pg_class AS c ON c.relnamespace = n.oid AND c.relname = t.name))`,
		publication, schemas, names).Scan(&digest)
	return digest, err
}
