package slot

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"cdc-relay/router"
)

// Relation is a table in the live catalog.
type Relation struct {
	router.TableName
	OID         uint32
	Partitioned bool
	IsPartition bool
	// Unstreamed names its partitions that are unlogged or foreign, whose rows never reach the WAL.
	Unstreamed string
}

// unstreamedSQL gives Relation.Unstreamed for the row c of pg_class. Unlike pg_partition_tree, it locks no partition.
const unstreamedSQL = `CASE relkind WHEN 'p' THEN (
	WITH RECURSIVE tree(oid) AS (SELECT c.oid UNION ALL SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid)
	SELECT coalesce(string_agg(oid::regclass::text, ', ' ORDER BY oid), '') FROM tree JOIN pg_class AS leaf USING (oid)
	WHERE leaf.relkind = 'f' OR leaf.relkind = 'r' AND leaf.relpersistence <> 'p') ELSE '' END`

// Quoted gives the table's name for SQL.
func (r Relation) Quoted() string { return Identifier(r.Schema, r.Name) }

// Relations lists the users' tables that could be published.
func Relations(ctx context.Context, db Querier) ([]Relation, error) {
	rows, _ := db.Query(ctx, `
		SELECT nspname, relname, c.oid, relkind = 'p', relispartition, `+unstreamedSQL+`
		FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND nspname NOT IN ('pg_catalog', 'information_schema', $1)
		ORDER BY 1, 2`, StateSchema)
	relations, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (r Relation, err error) {
		err = row.Scan(&r.Schema, &r.Name, &r.OID, &r.Partitioned, &r.IsPartition, &r.Unstreamed)
		return r, err
	})
	if err != nil {
		return nil, fmt.Errorf("list tables: %w", err)
	}
	return relations, nil
}

// DescribeLive gives the table as the stream would send it now. Published lists the columns that the publication
// sends; nil means all but generated ones.
func DescribeLive(ctx context.Context, db Querier, table Relation, published []string) (*router.Table, error) {
	rows, _ := db.Query(ctx, `
		SELECT attname, atttypid, atttypmod, attgenerated <> '' AND current_setting('server_version_num')::int < 180000,
		       attgenerated <> ''
		FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, table.OID)
	message := pglogrepl.RelationMessage{RelationID: table.OID, Namespace: table.Schema, RelationName: table.Name}
	var column pglogrepl.RelationMessageColumn
	var neverSent, generated bool
	_, err := pgx.ForEachRow(rows, []any{&column.Name, &column.DataType, &column.TypeModifier, &neverSent, &generated}, func() error {
		if !neverSent && (published == nil && !generated || slices.Contains(published, column.Name)) {
			sent := column
			message.Columns = append(message.Columns, &sent)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the columns of %s: %w", table, err)
	}
	return Describe(ctx, db, &message)
}

// describeSQL follows domains down to their base types, for each column and then for the elements of an array.
// A column or type that has been dropped since gets no details.
const describeSQL = `
	WITH RECURSIVE sent AS (
		SELECT * FROM unnest($2::text[], $3::oid[], $4::int[]) WITH ORDINALITY AS sent(name, type, modifier, place)
	), chain(place, is_element, type, modifier) AS (
		SELECT place, false, type, modifier FROM sent
		UNION ALL
		SELECT place, is_element OR typtype <> 'd', CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
		       CASE WHEN typtype = 'd' AND modifier = -1 THEN typtypmod ELSE modifier END
		FROM chain JOIN pg_type ON pg_type.oid = type
		WHERE typtype = 'd' OR (typcategory = 'A' AND typelem <> 0 AND NOT is_element)
	), base AS (
		SELECT place, is_element, jsonb_build_object('oid', type::bigint, 'name', typname, 'modifier', modifier, 'labels',
		       (SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = type)) AS type
		FROM chain LEFT JOIN pg_type ON pg_type.oid = type WHERE typtype IS DISTINCT FROM 'd'
	)
	SELECT jsonb_build_object(
		'name', name,
		'type', (SELECT base.type FROM base WHERE base.place = sent.place AND NOT is_element),
		'element', (SELECT base.type FROM base WHERE base.place = sent.place AND is_element),
		'not_null', attnotnull OR (SELECT typnotnull FROM pg_type WHERE oid = atttypid),
		'primary_key', EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY(indkey)),
		'default', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum))
	FROM sent LEFT JOIN pg_attribute ON attrelid = $1 AND attname = name
	ORDER BY place`

// Describe adds what the live catalog knows to the stream's description of a table.
func Describe(ctx context.Context, db Querier, relation *pglogrepl.RelationMessage) (*router.Table, error) {
	var names []string
	var types []uint32
	var modifiers []int32
	for _, column := range relation.Columns {
		names, types, modifiers = append(names, column.Name), append(types, column.DataType), append(modifiers, column.TypeModifier)
	}
	table := &router.Table{Schema: relation.Namespace, Name: relation.RelationName}
	rows, _ := db.Query(ctx, describeSQL, relation.RelationID, names, types, modifiers)
	var err error
	if table.Columns, err = pgx.CollectRows(rows, pgx.RowTo[router.Column]); err != nil {
		return nil, fmt.Errorf("describe table %s: %w", table, err)
	}
	return table, nil
}
