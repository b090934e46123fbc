package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cdc-relay/internal/config"
	"cdc-relay/internal/kafka"
	"cdc-relay/router"
	"cdc-relay/slot"
)

// Sources are the outbox tables and the publication, as the catalog shows them.
type Sources struct {
	Tables      []slot.Relation   // those that exist
	Publication *slot.Publication // nil if it does not

	cfg     *config.Config
	routing *Routing
	others  []string // the names of all other tables
}

// FindSources changes nothing and judges nothing.
func FindSources(ctx context.Context, db slot.Querier, cfg *config.Config, routing *Routing) (*Sources, error) {
	relations, err := slot.Relations(ctx, db)
	if err != nil {
		return nil, err
	}
	s := &Sources{cfg: cfg, routing: routing}
	for _, relation := range relations {
		if routing.Captures(relation.Schema, relation.Name) {
			s.Tables = append(s.Tables, relation)
		} else {
			s.others = append(s.others, relation.Quoted())
		}
	}
	s.Publication, err = slot.FindPublication(ctx, db, cfg.Publication)
	return s, err
}

// names identify the service, among others that might be given the same slot or name.
func (s *Sources) names() []string {
	var names []string
	for _, table := range s.watched() {
		names = append(names, table.String())
	}
	if s.cfg.MessagePrefix != "" || len(names) == 0 {
		names = append(names, "messages "+s.cfg.MessagePrefix)
	}
	return names
}

// watched are the tables whose coming and going matters.
func (s *Sources) watched() []router.TableName {
	names := slices.Clone(s.routing.named)
	for _, table := range s.Tables {
		if !table.IsPartition && !slices.Contains(names, table.TableName) {
			names = append(names, table.TableName)
		}
	}
	return names
}

func (s *Sources) has(name router.TableName) bool {
	return slices.ContainsFunc(s.Tables, func(table slot.Relation) bool { return table.TableName == name })
}

// Published are the tables whose rows the stream carries, or will once the publication has been created.
func (s *Sources) Published() []slot.Relation {
	return slices.DeleteFunc(slices.Clone(s.Tables), func(table slot.Relation) bool {
		if s.Publication == nil {
			return table.IsPartition && slices.ContainsFunc(s.Tables, func(other slot.Relation) bool { return other.Partitioned })
		}
		_, isMember := s.Publication.Members[table.TableName]
		return !isMember
	})
}

// choose returns the published tables of these names, or all of them if there are no names.
func (s *Sources) choose(names []string) ([]slot.Relation, error) {
	tables := s.Published()
	if len(names) == 0 {
		return tables, nil
	}
	var chosen []slot.Relation
	for _, text := range names {
		name, err := router.ParseTableName(text)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(tables, func(table slot.Relation) bool { return table.TableName == name })
		if i < 0 {
			return nil, fmt.Errorf("%s is not a table that the relay publishes", name)
		}
		if !slices.Contains(chosen, tables[i]) {
			chosen = append(chosen, tables[i])
		}
	}
	return chosen, nil
}

// Check reports named tables that are missing, and rows that the stream would not deliver.
// Tables that are chosen by pattern may be left out of a publication on purpose.
func (s *Sources) Check() error {
	var problems []error
	for _, name := range s.routing.named {
		if !s.has(name) && !s.routing.optional {
			hint := "Create it, as cdc-relay setup does, or name another with --table"
			if len(s.others) > 0 {
				hint += "; the nearest is " + config.Nearest(slot.Identifier(name.Schema, name.Name), s.others)
			}
			problems = append(problems, fmt.Errorf("the table %s does not exist, or is unlogged. %s", name, hint))
		}
	}
	for _, table := range s.Tables {
		if s.Publication != nil && (s.routing.outbox != nil || !s.Publication.Inserts) {
			problems = append(problems, s.Publication.Delivers(table))
		}
	}
	for _, table := range s.Published() {
		if table.Unstreamed != "" {
			problems = append(problems, fmt.Errorf("%s. Detach them, or run ALTER TABLE ... SET LOGGED on each", describeUnstreamed(table)))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return setupf("%w", err)
	}
	return nil
}

func describeUnstreamed(table slot.Relation) string {
	return fmt.Sprintf("the table %s has unlogged or foreign partitions, whose rows never reach the slot (%s)", table, table.Unstreamed)
}

// Describe gives a table with the columns that the stream would send now.
func (s *Sources) Describe(ctx context.Context, db slot.Querier, table slot.Relation) (*router.Table, error) {
	var published []string
	if s.Publication != nil {
		published = s.Publication.Members[table.TableName].Columns
	}
	return slot.DescribeLive(ctx, db, table, published)
}

// CheckColumns reports tables whose rows could not be routed.
func (s *Sources) CheckColumns(ctx context.Context, db slot.Querier) error {
	tables := s.Tables
	if s.routing.outbox == nil {
		tables = s.Published()
	}
	var mistakes []error
	for _, relation := range tables {
		table, err := s.Describe(ctx, db, relation)
		if err != nil {
			return err
		}
		mistakes = append(mistakes, s.routing.check(table))
	}
	if err := errors.Join(mistakes...); err != nil {
		return usagef("%w", err)
	}
	return nil
}

// remember notes in the checkpoint what the publication is now.
func (s *Sources) remember(checkpoint *kafka.Checkpoint) {
	members := map[string]string{}
	for _, table := range s.Published() {
		if !table.IsPartition || s.routing.outbox != nil { // partitions come and go
			members[table.String()] = s.Publication.Members[table.TableName].Membership
		}
	}
	checkpoint.Joined = joinedLate(checkpoint, members)
	checkpoint.Sources, checkpoint.Publication, checkpoint.Members = s.names(), s.Publication.OID, members
}

// compare returns a gap if the publication has stopped delivering a table since the checkpoint, even for a while.
// PostgreSQL itself says nothing of that.
func (s *Sources) compare(checkpoint *kafka.Checkpoint) *gap {
	lost := func(keepsSlot bool, format string, args ...any) *gap {
		return &gap{what: fmt.Sprintf(format, args...), from: checkpoint.VerifiedLSN, keepsSlot: keepsSlot}
	}
	switch p := s.Publication; {
	case p == nil:
		return lost(false, "the publication %q is gone", s.cfg.Publication)
	case p.OID != checkpoint.Publication:
		return lost(false, "the publication %q is not the one that the relay has been reading", p.Name)
	case checkpoint.Interrupted != "":
		return lost(!checkpoint.Unreadable, "%s", checkpoint.Interrupted)
	case !p.Inserts && len(checkpoint.Members) > 0:
		return lost(true, "the publication %q stopped publishing inserts", p.Name)
	}
	for _, name := range s.watched() {
		before, wasMember := checkpoint.Members[name.String()]
		if now, isMember := s.Publication.Members[name]; wasMember && (!isMember || now.Membership != before) {
			return lost(true, "the table %s left the publication %q, or was dropped, renamed or replaced", name, s.Publication.Name)
		}
	}
	for _, table := range s.Tables {
		if _, wasMember := checkpoint.Members[table.String()]; wasMember && table.Unstreamed != "" {
			return lost(true, "%s", describeUnstreamed(table))
		}
	}
	return nil
}
