package relay

import (
	"context"
	"fmt"
	"slices"

	"cdc-relay/internal/config"
	"cdc-relay/slot"
)

// This file holds what a translated connector may ask of the publication beyond the relay's own ways.

// PublicationSQL creates the publication that the config asks for.
func (s *Sources) PublicationSQL(ctx context.Context, db slot.Querier) (string, error) {
	rule, tables := s.cfg.Publish, s.Published()
	if rule == nil {
		return slot.CreatePublicationSQL(s.cfg.Publication, tables), nil
	}
	// Rows under a partition's name would be lost on a config that captures only its parent.
	onlyParents := slices.ContainsFunc(s.Tables, func(t slot.Relation) bool { return t.Partitioned }) &&
		!slices.ContainsFunc(s.Tables, func(t slot.Relation) bool { return t.IsPartition })
	options := slot.PublicationOptions{AllTables: rule.Tables == config.AllTables, ByPartition: rule.ByPartition && !onlyParents}
	if rule.Tables != config.CapturedTables {
		return options.SQL(s.cfg.Publication, nil), nil
	}
	var oids []uint32
	for _, table := range tables {
		oids = append(oids, table.OID)
	}
	err := db.QueryRow(ctx, `
		SELECT coalesce(bool_and(relreplident = 'f' OR pg_get_replica_identity_index(oid) IS NOT NULL), false)
		FROM pg_class WHERE oid = ANY ($1::oid[])`, oids).Scan(&options.Updates)
	return options.SQL(s.cfg.Publication, tables), err
}

// extendPublication adds the captured tables that an existing publication lacks, if the config asks for that.
func (s *session) extendPublication(ctx context.Context) error {
	if s.cfg.Publish == nil || s.cfg.Publish.Tables != config.CapturedTables || s.sources.Publication == nil {
		return nil
	}
	for _, table := range (&Sources{Tables: s.sources.Tables}).Published() {
		if _, isMember := s.sources.Publication.Members[table.TableName]; isMember {
			continue
		}
		sql := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s", slot.Identifier(s.cfg.Publication), table.Quoted())
		switch _, err := s.pool.Exec(ctx, sql); {
		case err == nil:
			s.log.Info("added a table to the publication", "table", table.String())
		case slot.HasCode(err, "42501"):
			return setupf("add %s to the publication: %w. Have its owner run %s", table, err, sql)
		case !slot.HasCode(err, "42710", "55000"): // it is there under its partitions' names, or all tables are
			return fmt.Errorf("add %s to the publication: %w", table, err)
		}
	}
	return s.findSources(ctx)
}
