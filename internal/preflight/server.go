package preflight

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"cdc-relay/slot"
)

const oldestVersion = 14

// server holds the facts that several checks need. Names are quoted for SQL.
type server struct {
	Version                int
	Role, Database         string
	MayCreate, Superuser   bool
	FreeSlots, FreeSenders int
	Settings               map[string]string
}

const serverQuery = `
select current_setting('server_version_num')::int / 10000, quote_ident(current_user), quote_ident(current_database()),
	has_database_privilege(current_database(), 'create'),
	exists (select from pg_roles where pg_has_role(oid, 'usage')
		and (rolsuper and rolname = current_user or rolname in ('rds_superuser', 'cloudsqlsuperuser', 'azure_pg_admin'))),
	current_setting('max_replication_slots')::int - (select count(*) from pg_replication_slots),
	current_setting('max_wal_senders')::int - (select count(*) from pg_stat_replication),
	(select jsonb_object_agg(name, current_setting(name)) from pg_settings where name in (
		'wal_level', 'max_replication_slots', 'max_wal_senders', 'max_slot_wal_keep_size', 'idle_replication_slot_timeout',
		'synchronized_standby_slots', 'synchronous_standby_names'))`

func (c *checker) checkVersion() bool {
	if c.server.Version < oldestVersion {
		c.add("postgres", Error, fmt.Sprintf("version %d is too old", c.server.Version), fmt.Sprintf("Upgrade to PostgreSQL %d or later.", oldestVersion))
		return false
	}
	c.add("postgres", OK, fmt.Sprintf("version %d, database %s, role %s", c.server.Version, c.server.Database, c.server.Role))
	return true
}

func (c *checker) checkWALLevel() {
	level := c.server.Settings["wal_level"]
	if level == "logical" {
		c.add("wal_level", OK, level)
		return
	}
	c.add("wal_level", Error, fmt.Sprintf("is %s, and must be logical", level),
		"ALTER SYSTEM SET wal_level = logical; -- then restart PostgreSQL",
		"RDS and Aurora: set rds.logical_replication = 1 in the parameter group, and reboot.",
		"Cloud SQL: set the flag cloudsql.logical_decoding = on, and restart.",
		"Azure: set the server parameter wal_level = logical, and restart.")
}

// checkReplication judges by the attempt to connect. Managed services grant replication in ways that the catalog does not show.
func (c *checker) checkReplication(err error) {
	moreSenders := c.raise("max_wal_senders")
	switch {
	case err == nil && c.server.FreeSenders < 1: // beside this connection, which stands for the leader's
		c.add("replication", Warning, "max_wal_senders leaves no room for a second copy of the relay", moreSenders)
	case err == nil:
		c.add("replication", OK, "the role may stream")
	case errors.Is(err, slot.ErrUnsuitable) && c.server.Settings["wal_level"] != "logical": // already reported
	case slot.HasCode(err, insufficientPrivilege):
		c.add("replication", Error, err.Error(),
			fmt.Sprintf("ALTER ROLE %s REPLICATION; -- also on Cloud SQL and Azure", c.server.Role),
			fmt.Sprintf("RDS and Aurora: GRANT rds_replication TO %s;", c.server.Role))
	case slot.HasCode(err, tooManyConnections):
		c.add("replication", Error, err.Error(), moreSenders)
	case slot.HasCode(err, notInHBA):
		c.add("replication", Error, err.Error(), "Admit the role to this database in pg_hba.conf. On RDS, grant it rds_replication.")
	default:
		c.add("replication", Error, err.Error(), "Give --postgres the server's direct address, and see the server's log.")
	}
}

func (c *checker) raise(setting string) string {
	var now int
	_, _ = fmt.Sscan(c.server.Settings[setting], &now) // both settings are integers
	return fmt.Sprintf("ALTER SYSTEM SET %s = %d; -- then restart PostgreSQL; on RDS, Cloud SQL and Azure, set the parameter of that name", setting, now+10)
}

func (c *checker) checkWALCap() {
	switch limit := c.server.Settings["max_slot_wal_keep_size"]; {
	case limit != "-1":
		c.add("wal cap", OK, fmt.Sprintf("max_slot_wal_keep_size is %s; an outage that outlasts it invalidates the slot", limit))
	case c.cfg.WALBudget > 0:
		c.add("wal cap", OK, fmt.Sprintf("PostgreSQL has none, and the alerts count down to the budget of %v", c.cfg.WALBudget))
	default:
		c.add("wal cap", Warning, "nothing limits the WAL that the slot keeps, so a long outage can fill the disk",
			"Give --wal-budget what the disk can spare, so that an alert counts down to it.",
			"Or let PostgreSQL give up the slot instead: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();")
	}
	if idle := c.server.Settings["idle_replication_slot_timeout"]; idle != "" && idle != "0" {
		c.add("wal cap", Warning, fmt.Sprintf("PostgreSQL invalidates the slot once it has been unused for %s", idle),
			"ALTER SYSTEM SET idle_replication_slot_timeout = 0; SELECT pg_reload_conf();")
	}
}

func (c *checker) checkMessages(ctx context.Context) error {
	if c.cfg.MessagePrefix == "" && !c.routing.Accepts([]byte("outbox")) {
		return nil
	}
	var open, closedTo []string
	err := c.pool.QueryRow(ctx, `
		select array_agg(oid::regprocedure::text order by oid) filter (where has_function_privilege('public', oid, 'execute')),
			(select array_agg(quote_ident(rolname) order by rolname) from pg_roles r where rolcanlogin and exists (
				select from pg_proc p where proname = 'pg_logical_emit_message' and has_function_privilege(r.oid, p.oid, 'execute')))
		from pg_proc where proname = 'pg_logical_emit_message' and pronamespace = 'pg_catalog'::regnamespace`).Scan(&open, &closedTo)
	if err != nil {
		return err
	}
	if len(open) == 0 {
		c.add("messages", OK, "only these roles may emit them: "+strings.Join(closedTo, ", "))
		return nil
	}
	functions := strings.Join(open, ", ")
	c.add("messages", Warning, "any role that can connect to this database may emit an event",
		fmt.Sprintf("REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC;", functions),
		fmt.Sprintf("GRANT EXECUTE ON FUNCTION %s TO your_application;", functions))
	return nil
}
