package slot

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"

	"github.com/jackc/pgx/v5"
)

// Claim is a relay's claim to a slot. The leader is the copy whose replication connection holds the slot's advisory
// lock. The slot itself is no lock, because it is inactive while it is created or backfilled.
type Claim struct {
	Slot string
	// Name and Sources tell a copy of the same service, which has the same name and a source in common, from another
	// service that was given the same slot by mistake.
	Name    string
	Sources []string
}

// ErrOtherService means that the slot is led by a relay of another service.
var ErrOtherService = errors.New("the slot belongs to another service")

// LockKey gives the advisory lock for a purpose.
func LockKey(purpose string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("cdc-relay " + purpose)) // a hash never fails to write
	return int64(hash.Sum64() >> 1)
}

// AdvisoryLocks is a subquery of the pid and key of each advisory lock that is held in this database.
const AdvisoryLocks = `(
	SELECT pid, (classid::bigint << 32) | objid::bigint AS key FROM pg_locks
	WHERE locktype = 'advisory' AND objsubid = 1 AND granted
	  AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`

// LeaderKey gives the advisory lock that the slot's leader holds.
func LeaderKey(slot string) int64 { return LockKey("leader " + slot) }

// IsLed reports whether some relay leads on the slot.
func IsLed(ctx context.Context, db Querier, slot string) (led bool, err error) {
	err = db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+AdvisoryLocks+` AS held WHERE key = $1)`, LeaderKey(slot)).Scan(&led)
	return led, err
}

func (c Claim) nameKey() int64 { return LockKey("name " + c.Slot + " " + c.Name) }

func (c Claim) sourceKeys() []int64 {
	keys := make([]int64, len(c.Sources))
	for i, source := range c.Sources {
		keys[i] = LockKey("source " + c.Slot + " " + source)
	}
	return keys
}

// Announce shows other copies which service this connection is. It comes before TryLead.
func (c *Connection) Announce(ctx context.Context, claim Claim) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	_, err := c.Exec(ctx, `SELECT pg_advisory_lock_shared(key) FROM unnest($1::bigint[]) AS key`,
		append(claim.sourceKeys(), claim.nameKey()))
	if err != nil {
		return fmt.Errorf("take advisory locks: %w", err)
	}
	return nil
}

// TryLead reports whether this connection now leads. It does so until it closes.
func (c *Connection) TryLead(ctx context.Context, claim Claim) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var leads bool
	if err := c.QueryRow(ctx, `SELECT pg_try_advisory_lock($1::bigint)`, LeaderKey(claim.Slot)).Scan(&leads); err != nil {
		return false, fmt.Errorf("try the leader's lock: %w", err)
	}
	return leads, nil
}

// CheckLeader returns ErrOtherService if the present leader is no copy of this service.
func (c *Connection) CheckLeader(ctx context.Context, claim Claim) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var pid int32
	var isCopy bool
	err := c.QueryRow(ctx, `
		SELECT pid, bool_or(key = $2) AND bool_or(key = ANY($3::bigint[])) FROM `+AdvisoryLocks+` AS held
		GROUP BY pid HAVING bool_or(key = $1)`,
		LeaderKey(claim.Slot), claim.nameKey(), claim.sourceKeys()).Scan(&pid, &isCopy)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case err != nil:
		return fmt.Errorf("look at the leader: %w", err)
	case !isCopy:
		return fmt.Errorf("%w: %q is led by %s, which has another name or other tables. Give each service its own --slot and --publication",
			ErrOtherService, claim.Slot, DescribeBackend(ctx, c, pid))
	}
	return nil
}

// Evict ends a server process that has announced the claim's name, and reports whether it had. Only the leader calls
// it, so the process is what a predecessor has left behind.
func (c *Connection) Evict(ctx context.Context, claim Claim, pid int32) (bool, error) {
	ended, err := c.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM `+AdvisoryLocks+` AS held WHERE pid = $1 AND key = $2`, pid, claim.nameKey())
	if err != nil {
		return false, fmt.Errorf("end the previous leader's hold on the slot: %w", err)
	}
	return ended.RowsAffected() > 0, nil
}

// DescribeBackend names a server process for a person, as far as the role may see it.
func DescribeBackend(ctx context.Context, db Querier, pid int32) string {
	var description string
	err := db.QueryRow(ctx, `
		SELECT concat_ws(', ', 'application ' || quote_literal(nullif(application_name, '')), 'role ' || usename, 'from ' || host(client_addr))
		FROM pg_stat_activity WHERE pid = $1`, pid).Scan(&description)
	if err != nil || description == "" {
		return fmt.Sprintf("process %d", pid)
	}
	return fmt.Sprintf("process %d (%s)", pid, description)
}
