package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

const failoverSlotsVersion = 17

func (s server) namesIn(setting string) []string {
	return strings.FieldsFunc(s.Settings[setting], func(r rune) bool { return strings.ContainsRune(`(), "`, r) })
}

func (c *checker) checkFailover(ctx context.Context) error {
	failoverSlot := c.cfg.FailoverSlot
	if c.slot != nil && c.server.Version >= failoverSlotsVersion {
		if err := c.pool.QueryRow(ctx, `select failover from pg_replication_slots where slot_name = $1`, c.cfg.Slot).Scan(&failoverSlot); err != nil {
			return err
		}
	}
	const risk = "a failover would lose the slot, and the relay would halt"
	switch {
	case c.server.Version < failoverSlotsVersion:
		c.add("failover", Warning, risk,
			fmt.Sprintf("If the server has standbys, upgrade to PostgreSQL %d, or let Patroni or pg_failover_slots copy the slot.", failoverSlotsVersion))
	case !failoverSlot:
		c.add("failover", Warning, risk, "Use --failover-slot. To change a slot that exists, stop the relay and run:",
			fmt.Sprintf(`psql "dbname=... replication=database" -c 'ALTER_REPLICATION_SLOT %s (FAILOVER true)'`, c.cfg.Slot))
	case c.server.Settings["synchronized_standby_slots"] == "":
		c.add("failover", Warning, "the server sends events before any standby has them, so a failover could lose the slot or events",
			"If the server has standbys, name their physical slots:",
			"ALTER SYSTEM SET synchronized_standby_slots = 'standby_1'; SELECT pg_reload_conf();",
			"On each standby, set sync_replication_slots and hot_standby_feedback to on, and put dbname in primary_conninfo.")
	default:
		if err := c.checkStandbys(ctx); err != nil {
			return err
		}
	}

	if slices.Contains(c.server.namesIn("synchronous_standby_names"), "*") {
		c.add("failover", Warning, "synchronous_standby_names has *, so PostgreSQL may take the relay for a standby and make commits wait for Kafka",
			"Name the real standbys in synchronous_standby_names.")
	}
	return nil
}

// checkStandbys looks at the physical slots that must have each event before the relay gets it.
func (c *checker) checkStandbys(ctx context.Context) error {
	awaited := c.server.namesIn("synchronized_standby_slots")
	var absent []string
	err := c.pool.QueryRow(ctx, `
		select array_agg(name) from unnest($1::text[]) as name
		where lower(name) not in (select slot_name from pg_replication_slots where active and slot_type = 'physical')`, awaited).Scan(&absent)
	switch {
	case err != nil:
		return err
	case len(absent) > 0:
		c.add("failover", Error, "PostgreSQL holds all events back, because no standby streams from "+strings.Join(absent, ", "),
			"Start that standby, or take its slot out of synchronized_standby_slots and reload.")
	default:
		c.add("failover", OK, "the slot can be synchronized, and the server waits for "+strings.Join(awaited, ", "))
	}
	return nil
}
