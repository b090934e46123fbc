// Package backfill reads rows that are in an outbox table as the events that their inserts would have been.
package backfill

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"cdc-relay/decoder"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// Selection chooses rows and their order.
type Selection struct {
	Where   string // an SQL condition from the operator, or empty for all rows
	OrderBy string // a column, or empty for the best guess at commit order
}

func (s Selection) from(table slot.Relation) string {
	from := " FROM ONLY " + table.Quoted() // the stream does not count inheriting tables as the outbox
	if table.Partitioned {
		from = " FROM " + table.Quoted()
	}
	if s.Where != "" {
		from += " WHERE (" + s.Where + "\n)" // the line break ends a comment
	}
	return from
}

func (s Selection) order(table *router.Table) string {
	if s.OrderBy != "" {
		return slot.Identifier(s.OrderBy) + ", age(xmin) DESC, ctid"
	}
	keys := slices.DeleteFunc(slices.Clone(table.Columns), func(c router.Column) bool { return !c.PrimaryKey })
	if len(keys) == 1 && (keys[0].Type.OID == pgtype.Int8OID || keys[0].Type.OID == pgtype.Int4OID) {
		return slot.Identifier(keys[0].Name)
	}
	return "age(xmin) DESC, cmin::text::bigint, ctid"
}

// Count counts the chosen rows, but no more than limit. It also shows whether the selection is valid.
func Count(ctx context.Context, db slot.Querier, table slot.Relation, selection Selection, limit int64) (count int64, err error) {
	if selection.OrderBy != "" {
		_, err = db.Exec(ctx, "SELECT FROM "+table.Quoted()+" ORDER BY "+slot.Identifier(selection.OrderBy)+" LIMIT 0")
	}
	if err == nil {
		err = db.QueryRow(ctx, "SELECT count(*) FROM (SELECT"+selection.from(table)+" LIMIT $1) AS chosen", limit).Scan(&count)
	}
	if err != nil {
		return 0, fmt.Errorf("count the rows of %s: %w", table, slot.WithoutValue(err))
	}
	return count, nil
}

// IsMistake reports whether an error of Count lies in the selection.
func IsMistake(err error) bool { return slot.HasCode(err, "42", "22") && !slot.HasCode(err, "42501") }

// Reader reads tables in one snapshot, on a connection of its own.
type Reader struct {
	conn    *pgx.Conn
	started time.Time
}

// Open reads in an exported snapshot, or in a new one if that is empty.
func Open(ctx context.Context, server slot.Server, snapshot string) (*Reader, error) {
	conn, err := server.Connect(ctx)
	if err != nil {
		return nil, err
	}
	sql := "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0"
	if snapshot != "" {
		sql += "; SET TRANSACTION SNAPSHOT '" + strings.ReplaceAll(snapshot, "'", "''") + "'"
	}
	if err := conn.PgConn().Exec(ctx, sql).Close(); err != nil {
		slot.Close(conn)
		return nil, fmt.Errorf("start the backfill: %w", err)
	}
	return &Reader{conn, time.Now()}, nil
}

// Close ends the snapshot.
func (r *Reader) Close() { slot.Close(r.conn) }

// HasRows reports whether any row is chosen. It must not follow Read.
func (r *Reader) HasRows(ctx context.Context, table slot.Relation, selection Selection) (bool, error) {
	count, err := Count(ctx, r.conn, table, selection, 1)
	return count > 0, err
}

// Read visits the chosen rows one by one, in bounded memory. The event has no position, and is valid during the visit.
// After an error the Reader is of no further use.
func (r *Reader) Read(ctx context.Context, relation slot.Relation, table *router.Table, selection Selection, visit func(*router.Event) error) error {
	columns := make([]string, len(table.Columns))
	for i, column := range table.Columns {
		columns[i] = slot.Identifier(column.Name)
	}
	sql := "SELECT " + strings.Join(columns, ", ") + selection.from(relation) + " ORDER BY " + selection.order(table)
	text, err := slot.PassBytesThrough(ctx, r.conn.PgConn())
	if err != nil {
		return fmt.Errorf("read the rows of %s: %w", relation, slot.WithoutValue(err))
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	rows := r.conn.PgConn().ExecParams(ctx, text.Encode(sql), nil, nil, nil, nil)
	event := router.Event{Source: router.Source{Table: table, CommitTime: r.started}}
	var stored, converted []byte
	for rows.NextRow() {
		stored = decoder.AppendInsert(stored[:0], relation.OID, rows.Values())
		event.Data = text.Rewrite(stored, &converted)
		err := event.Change.Decode(event.Data)
		if err == nil {
			err = visit(&event)
		}
		if err != nil {
			abandon()
			_, _ = rows.Close() // it fails, having been abandoned
			return err
		}
	}
	if _, err := rows.Close(); err != nil {
		return fmt.Errorf("read the rows of %s: %w", relation, slot.WithoutValue(err))
	}
	return nil
}
