package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

const guardInterval = 2 * time.Second

// verification says that the publication was intact after a position had been confirmed.
type verification struct {
	sources *Sources
	lsn     pglogrepl.LSN
}

// guard watches PostgreSQL through ordinary connections. The stream says nothing when a table leaves the publication,
// nor when the server waits for us to shut down.
type guard struct {
	*pipeline
	version int
	known   *Sources
	digest  string
	intact  kafka.Checkpoint // only its record of the publication
}

func (p *pipeline) newGuard() *guard {
	g := &guard{pipeline: p, version: p.conn.System.Version, known: p.sources}
	g.intact.VerifiedLSN = p.from
	p.sources.remember(&g.intact)
	return g
}

func (g *guard) run(ctx context.Context) error {
	for sleep(ctx, guardInterval) {
		err := g.check(ctx)
		if _, halts := classify(err, true); err != nil && !halts {
			err = g.check(ctx) // on a new connection, in case only that one was ended
		}
		// A server that refuses the password or is full still streams.
		if err != nil && !slot.HasCode(err, "28", "53") {
			return err
		}
		g.board.report(byGuard, CausePostgres, err)
	}
	return nil
}

func (g *guard) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, g.cfg.StallTimeout)
	defer cancel()
	g.mu.Lock()
	confirmed := g.confirmed
	g.mu.Unlock()
	if g.stream.Load() != nil {
		found, err := slot.Find(ctx, g.pool, g.cfg.Slot)
		if err != nil {
			return err
		}
		if found == nil || uint32(found.HolderPID) != g.pid {
			return errors.New("the primary's slot is no longer held by this relay")
		}
	}
	digest, err := slot.CatalogDigest(ctx, g.pool, g.version, g.cfg.Publication, g.known.watched())
	if err != nil {
		return fmt.Errorf("check the publication: %w", err)
	}
	if digest != g.digest {
		sources, err := FindSources(ctx, g.pool, g.cfg, g.router)
		if err != nil {
			return err
		}
		if lost := sources.compare(&g.intact); lost != nil {
			return lost
		}
		if err := sources.Check(); err != nil {
			return err
		}
		g.known, g.digest = sources, digest
		sources.remember(&g.intact)
	}
	g.intact.VerifiedLSN = confirmed
	g.mu.Lock()
	defer g.mu.Unlock()
	g.verified = verification{g.known, confirmed}
	return nil
}
