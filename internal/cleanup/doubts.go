package cleanup

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"cdc-relay/slot"
)

// doubts are the rows of a leaf that may never have passed through the stream: those from before the slot, from an
// accepted gap, or from before a partition was attached.
//
// They are known by their writers. But an UPDATE or a rewrite gives a row a new writer, and it then looks like any
// other. So the first survey doubts every row that it finds, and later ones count them. If any is missing, it may be
// among the others, and all that are there by then are doubted.
type doubts struct {
	seenGap     string
	seenLineage string
	foundAt     time.Time // zero if the leaf has never been surveyed
	writers     string    // an int8multirange
	rows        int64
}

const (
	noWriter    = 0
	everyWriter = math.MaxInt64
	noWriters   = "{}"
)

// survey returns the table's leaves that may be cleaned up, with their doubts.
func (c *Cleaner) survey(ctx context.Context, table Table) ([]leaf, error) {
	// A partitioned table's own record says that its leaves have been surveyed, so that any other leaf is newer.
	root, err := c.loadDoubts(ctx, table.OID)
	if err != nil {
		return nil, err
	}
	if table.Gap != "" && !root.follow(table.Gap) {
		if err := c.outwaitWriters(ctx, table); err != nil {
			return nil, err
		}
	}
	leaves, err := listLeaves(ctx, c.DB, table.Relation)
	if err != nil {
		return nil, err
	}
	watched := table.Partitioned && root.follow(table.Gap)
	var surveyed []leaf
	for _, l := range leaves {
		if err := c.examine(ctx, &l, table.Gap, watched); err != nil {
			return nil, err
		}
		if l.logged {
			surveyed = append(surveyed, l)
		}
	}
	if table.Partitioned && !watched {
		err = c.saveDoubts(ctx, table.OID, doubts{seenGap: table.Gap, foundAt: time.Now(), writers: noWriters})
	}
	return surveyed, err
}

// outwaitWriters returns once the transactions that are open now have ended. A change to the publication does not
// wait for them, and the stream leaves out what they wrote before it, however late they commit.
func (c *Cleaner) outwaitWriters(ctx context.Context, table Table) error {
	next, err := slot.NextXid(ctx, c.DB)
	if err != nil {
		return err
	}
	for attempt := 0; ; attempt++ {
		var ended bool
		err := c.DB.QueryRow(ctx, `SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint >= $1`, next).Scan(&ended)
		if ended || err != nil {
			return err
		}
		if attempt == 1 {
			c.Log.Info("cleanup waits for open transactions before its first look", "table", table.Quoted())
		}
		pause(ctx, progressInterval)
	}
}

// follow reports whether the doubts were found after that gap.
func (d doubts) follow(gap string) bool { return !d.foundAt.IsZero() && d.seenGap == gap }

func (c *Cleaner) examine(ctx context.Context, l *leaf, gap string, watched bool) error {
	saved, err := c.loadDoubts(ctx, l.oid)
	if err != nil {
		return err
	}
	l.doubts = saved
	l.seenGap, l.seenLineage = gap, l.lineage
	switch known := saved.follow(gap); {
	case known && saved.seenLineage == l.lineage:
		err = c.recount(ctx, l)
	case !known && !l.attached && (gap == "" || watched):
		err = c.findDoubts(ctx, l, l.joinedBy) // that transaction may have filled it first
	default:
		err = c.findDoubts(ctx, l, everyWriter)
	}
	if err != nil {
		return err
	}
	if l.rows > 0 && c.isWaived(l.doubts) {
		c.Log.Info("cleanup may now delete unproven rows", "table", l.name, "rows", l.rows)
		l.writers, l.rows = noWriters, 0
	}
	if l.doubts != saved {
		if err := c.saveDoubts(ctx, l.oid, l.doubts); err != nil {
			return err
		}
	}
	if l.rows > 0 && (!c.warned[l.oid] || l.rows > saved.rows) {
		c.warned[l.oid] = true
		c.Log.Warn("cleanup keeps rows that may never have been published", "table", l.name, "rows", l.rows,
			"to_delete_them", "--cleanup-unproven-before="+l.foundAt.UTC().Add(time.Second).Format(time.RFC3339))
	}
	return nil
}

func (c *Cleaner) isWaived(d doubts) bool { return d.foundAt.Before(c.CleanupUnprovenBefore.Time) }

// findDoubts doubts the present rows of the writers up to last. Transactions that are still open are left out: they
// wrote after the gap, so the stream will bring their rows.
func (c *Cleaner) findDoubts(ctx context.Context, l *leaf, last int64) error {
	return c.DB.QueryRow(ctx, `
		WITH snapshot AS MATERIALIZED (SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint AS ended)
		SELECT now(), coalesce(sum(count), 0), coalesce(range_agg(writers), '{}')::text FROM (
			SELECT CASE WHEN writer < ended THEN int8range(NULL, least(ended - 1, $1), '(]') ELSE int8range(writer, writer, '[]') END, count(*)
			FROM snapshot, (SELECT `+writer+` AS writer FROM ONLY `+l.name+`) AS present
			WHERE $1::bigint <> $2::bigint AND writer <= $1 GROUP BY 1
		) AS groups(writers, count)`, last, noWriter).Scan(&l.foundAt, &l.rows, &l.writers)
}

func (c *Cleaner) recount(ctx context.Context, l *leaf) error {
	if l.rows == 0 || c.isWaived(l.doubts) {
		return nil
	}
	var rows int64
	err := c.DB.QueryRow(ctx, `SELECT count(*) FROM ONLY `+l.name+` WHERE `+writer+` <@ (SELECT $1::text::int8multirange)`, l.writers).Scan(&rows)
	if err != nil || rows == l.rows {
		return err
	}
	foundAt := l.foundAt // the cause of the doubt is still the same
	err = c.findDoubts(ctx, l, everyWriter)
	l.foundAt = foundAt
	return err
}

func (c *Cleaner) loadDoubts(ctx context.Context, relation uint32) (d doubts, err error) {
	err = c.DB.QueryRow(ctx, `
		SELECT gap, lineage, found_at, writers::text, row_count FROM cdc_relay.cleanup_doubts WHERE relay = $1 AND relation = $2`,
		c.Relay, relation).Scan(&d.seenGap, &d.seenLineage, &d.foundAt, &d.writers, &d.rows)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return d, err
}

func (c *Cleaner) saveDoubts(ctx context.Context, relation uint32, d doubts) error {
	_, err := c.DB.Exec(ctx, `
		INSERT INTO cdc_relay.cleanup_doubts VALUES ($1, $2, $3, $4, $5, $6::text::int8multirange, $7)
		ON CONFLICT (relay, relation) DO UPDATE
		SET (gap, lineage, found_at, writers, row_count) = ($3, $4, $5, excluded.writers, $7)`,
		c.Relay, relation, d.seenGap, d.seenLineage, d.foundAt, d.writers, d.rows)
	return err
}
