package cleanup

import (
	"context"
	"fmt"

	"cdc-relay/internal/config"
	"cdc-relay/slot"
)

// Obstacle is something that would make every round fail.
type Obstacle struct{ Problem, Fix string }

// Rehearse finds the obstacles to cleaning up the tables. It only plans its statements, so it changes nothing.
func Rehearse(ctx context.Context, db slot.Querier, settings config.Cleanup, tables []slot.Relation) ([]Obstacle, error) {
	access, err := findState(ctx, db)
	if err != nil {
		return nil, err
	}
	var obstacles []Obstacle
	if grant := access.missingGrant(); grant != "" {
		obstacles = append(obstacles, Obstacle{"the role may not keep its state in the schema " + slot.StateSchema, grant + ";"})
	}
	for _, table := range tables {
		leaves, err := listLeaves(ctx, db, table)
		if err != nil {
			return nil, err
		}
		for _, l := range leaves {
			obstacle, err := rehearseLeaf(ctx, db, settings, l, access.role)
			if err != nil {
				return nil, err
			}
			if obstacle != nil {
				obstacles = append(obstacles, *obstacle)
			}
		}
	}
	return obstacles, nil
}

func rehearseLeaf(ctx context.Context, db slot.Querier, settings config.Cleanup, l leaf, role string) (*Obstacle, error) {
	if settings.CleanupPartitions && l.endsAt != nil {
		var owns bool
		err := db.QueryRow(ctx, `SELECT pg_has_role(relowner, 'usage') FROM pg_class WHERE oid = $1`, l.oid).Scan(&owns)
		if err != nil || owns {
			return nil, err
		}
		return &Obstacle{"only its owner may drop " + l.name, fmt.Sprintf("ALTER TABLE %s OWNER TO %s;", l.name, role)}, nil
	}
	sql := "EXPLAIN DELETE FROM ONLY " + l.name + " WHERE xmin IS NULL"
	if settings.CleanupAgeColumn != "" {
		sql += " AND " + slot.Identifier(settings.CleanupAgeColumn) + " < now()"
	}
	_, err := db.Exec(ctx, sql)
	var fix string
	switch {
	case slot.HasCode(err, insufficientPrivilege):
		fix = fmt.Sprintf("GRANT SELECT, DELETE ON %s TO %s;", l.name, role)
	case slot.HasCode(err, undefinedColumn, undefinedOperator):
		fix = "Name a timestamp column with --cleanup-age-column, or leave that out."
	case slot.HasCode(err, noReplicaIdentity):
		fix = fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY FULL; -- or add a primary key", l.name)
	default:
		return nil, err
	}
	return &Obstacle{fmt.Sprintf("rows of %s cannot be deleted: %v", l.name, err), fix}, nil
}
