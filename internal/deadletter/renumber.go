package deadletter

import (
	"context"
	"crypto/sha256"
	"slices"

	"cdc-relay/router"
)

// numbering turns a row's place in the backfill into its ordinal. The steps leave room for letters whose rows are gone.
type numbering struct{ first, step int64 }

func (n numbering) of(place int64) int64 { return n.first + place*n.step }

// RowPosition gives the position of the backfill's row at that place, counted from 0.
func (k *Keeper) RowPosition(place int64) router.Position {
	return router.Position{CommitLSN: k.From - 1, Ordinal: k.numbering.of(place)}
}

// earlierRow is a letter from an attempt at the backfill that did not finish.
type earlierRow struct {
	id, ordinal int64
	place       int64 // in this attempt, or gone
}

const gone = -1

// renumber moves the letters of an unfinished backfill to where this attempt will find their rows. Rows have been
// deleted or added meanwhile, so the old ordinals would put a key's new letters in the wrong order with them.
func (k *Keeper) renumber(ctx context.Context) error {
	var rows []earlierRow
	byDigest, anyParked := map[[sha256.Size]byte][]int{}, false
	err := k.use(ctx, "read", func(ctx context.Context, s *store) error {
		return s.scan(ctx, k.From-1, func(row *storedRow) error {
			if row.position.CommitLSN == k.From-1 && len(row.digest) == sha256.Size {
				digest := [sha256.Size]byte(row.digest)
				byDigest[digest], anyParked = append(byDigest[digest], len(rows)), anyParked || row.parked
				rows = append(rows, earlierRow{row.id, row.position.Ordinal, gone})
			}
			return nil
		})
	})
	if err != nil || len(rows) == 0 {
		return err
	}
	if !anyParked {
		k.numbering.first = rows[len(rows)-1].ordinal + 1
		return nil
	}
	var place int64
	err = k.ReadBackfill(ctx, func(_ context.Context, event *router.Event) error {
		digest := sha256.Sum256(event.Data)
		if same := byDigest[digest]; len(same) > 0 {
			rows[same[0]].place, byDigest[digest] = place, same[1:]
		}
		place++
		return nil
	})
	if err != nil {
		return err
	}
	k.numbering = arrange(rows)
	return k.use(ctx, "update", func(ctx context.Context, s *store) error {
		ids, ordinals := make([]int64, len(rows)), make([]int64, len(rows))
		for i, row := range rows {
			ids[i], ordinals[i] = row.id, row.ordinal
		}
		_, err := s.conn.Exec(ctx, `
			UPDATE `+Table+` AS d SET ordinal = moved.ordinal FROM unnest($1::bigint[], $2::bigint[]) AS moved (id, ordinal)
			WHERE d.id = moved.id`, ids, ordinals)
		return err
	})
}

// arrange gives rows, which are in their old order, ordinals above all the old ones. One that is gone comes right after
// the letters that were before it, since any row from there on may have followed it.
func arrange(rows []earlierRow) numbering {
	missing := int64(len(slices.DeleteFunc(slices.Clone(rows), func(row earlierRow) bool { return row.place != gone })))
	last := rows[len(rows)-1].ordinal
	n := numbering{first: last + missing + 1, step: missing + 1}
	for i := range rows {
		row := &rows[i]
		if row.ordinal = last + 1; row.place != gone {
			row.ordinal = n.of(row.place)
		}
		last = max(last, row.ordinal)
	}
	return n
}
