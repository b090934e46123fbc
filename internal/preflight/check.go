package preflight

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"cdc-relay/internal/cleanup"
	"cdc-relay/internal/config"
	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
	"cdc-relay/internal/relay"
	"cdc-relay/slot"
)

// checker fills its fields as it goes. One that is nil could not be found out, and the checks that need it are left out.
type checker struct {
	Report
	cfg     *config.Config
	routing *relay.Routing
	rules   kafka.TopicRules
	pool    *pgxpool.Pool

	server      server
	replication *slot.Connection
	sources     *relay.Sources
	inspector   relay.Inspector
	slot        *slot.Slot // nil if there is none
	topics      map[string]bool
}

// Check returns an error only for mistakes in the config.
func Check(ctx context.Context, cfg *config.Config) (Report, error) {
	c := &checker{cfg: cfg, topics: map[string]bool{}}
	mistakes := make([]error, 3)
	c.routing, mistakes[0] = relay.NewRouting(cfg)
	c.rules, mistakes[1] = kafka.NewTopicRules(cfg)
	c.pool, mistakes[2] = relay.NewServer(cfg).Pool()
	if err := errors.Join(mistakes...); err != nil {
		return nil, err
	}
	defer c.pool.Close()
	if cfg.Topic != "" && !strings.Contains(cfg.Topic, "{") && cfg.Connect == nil {
		c.topics[cfg.Topic] = true
	}

	c.run(ctx, "postgres", c.checkPostgres)
	c.run(ctx, "kafka", c.checkKafka)
	if c.replication != nil {
		c.replication.Close()
	}
	return c.Report, nil
}

func (c *checker) run(ctx context.Context, name string, checks func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := checks(ctx); err != nil {
		c.add(name, Error, "the checks could not be finished: "+err.Error())
	}
}

// verdicts removes what an error says of the attempt to run, which check has not made.
var verdicts = strings.NewReplacer(relay.ErrUsage.Error()+": ", "", "cannot relay: ", "", ", so nothing was changed", "")

// addError records one of the relay's own errors, whose first sentence is the problem and whose others are the fix.
func (c *checker) addError(check string, err error) {
	level := Error
	if errors.Is(err, relay.ErrGap) {
		level = Gap
	}
	for line := range strings.Lines(err.Error()) {
		problem, fix, _ := strings.Cut(verdicts.Replace(strings.TrimSpace(line)), ". ")
		c.add(check, level, problem, fix)
	}
}

func (c *checker) checkPostgres(ctx context.Context) (err error) {
	// This comes first, because the other checks would leave settings and statements in a pooler's shared sessions.
	var replicationErr error
	if c.replication, replicationErr = relay.NewServer(c.cfg).Replicate(ctx); errors.Is(replicationErr, slot.ErrPooler) {
		c.add("postgres", Error, "a connection pooler is in the path, and does not pass replication on",
			"Give --postgres the server's direct address, not that of PgBouncer, Supavisor or RDS Proxy.")
		return nil
	}
	rows, _ := c.pool.Query(ctx, serverQuery)
	if c.server, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[server]); err != nil {
		c.add("postgres", Error, err.Error(), postgresFix(err))
		return nil
	}
	if !c.checkVersion() {
		return nil
	}
	c.checkWALLevel()
	c.checkReplication(replicationErr)
	if c.slot, err = slot.Find(ctx, c.pool, c.cfg.Slot); err != nil {
		return err
	}
	if c.sources, err = relay.FindSources(ctx, c.pool, c.cfg, c.routing); err != nil {
		return err
	}
	c.inspector = relay.NewInspector(c.sources, c.pool, c.replication)
	for _, check := range []func(context.Context) error{
		c.checkTables, c.checkPublication, c.checkSlot, c.checkDeadLetters, c.checkCleanup, c.checkMessages, c.checkFailover,
	} {
		if err := check(ctx); err != nil {
			return err
		}
	}
	c.checkWALCap()
	return nil
}

func (c *checker) checkSlot(ctx context.Context) error {
	var led bool
	var err error
	if c.replication != nil {
		led, err = c.inspector.CheckSlot(ctx)
	}
	switch {
	case err != nil:
		c.addError("slot", err)
	case c.slot == nil && c.server.FreeSlots < 1:
		c.add("slot", Error, "all of max_replication_slots are taken",
			"Drop one that is no longer needed: SELECT slot_name, active FROM pg_replication_slots;", c.raise("max_replication_slots"))
	case c.slot == nil:
		c.add("slot", OK, c.cfg.Slot+" does not exist, and there is room for it")
	case c.slot.Invalidated != "":
		c.add("slot", Gap, fmt.Sprintf("the server has invalidated %s (%s), so events after %s may be missing", c.cfg.Slot, c.slot.Invalidated, c.slot.Confirmed),
			"Run cdc-relay setup --accept-gap, then republish the rows of that time with cdc-relay backfill.")
	case led:
		c.add("slot", OK, c.cfg.Slot+" is in use by a copy of this relay")
	default:
		c.add("slot", OK, c.cfg.Slot+" exists")
	}

	statistics, err := slot.ReadStatistics(ctx, c.pool, c.cfg.Slot, c.cfg.Publication)
	if err != nil {
		return err
	}
	const longSeconds = 60
	if writer := statistics.OldestWriter; writer != nil && writer.AgeSeconds != nil && *writer.AgeSeconds > longSeconds {
		c.add("slot", Warning, fmt.Sprintf("a transaction has been open for %.0f seconds, and holds up creating the slot and releasing WAL: %s",
			*writer.AgeSeconds, writer.Description), "Have it commit, or end it.")
	}
	return nil
}

func (c *checker) checkDeadLetters(ctx context.Context) error {
	access, err := deadletter.CheckAccess(ctx, c.pool)
	switch {
	case err != nil:
		return err
	case access.Usable:
		c.add("dead letters", OK, deadletter.Table+" can be written")
	case access.Creatable && !access.Exists:
		c.add("dead letters", OK, deadletter.Table+" can be created")
	default:
		c.add("dead letters", Warning, "the role may not write "+deadletter.Table+", so one event that cannot be published would block all others", access.Grant+";")
	}
	return nil
}

// checkCleanup gives only warnings, since events flow whatever becomes of cleanup.
func (c *checker) checkCleanup(ctx context.Context) error {
	if c.cfg.CleanupAfter == 0 {
		return nil
	}
	tables, err := c.sources.ToClean()
	if err != nil {
		c.add("cleanup", Warning, err.Error(), "Correct --cleanup-table.")
		return nil
	}
	obstacles, err := cleanup.Rehearse(ctx, c.pool, c.cfg.Cleanup, tables)
	for _, obstacle := range obstacles {
		c.add("cleanup", Warning, obstacle.Problem, obstacle.Fix)
	}
	if err == nil && len(obstacles) == 0 {
		c.add("cleanup", OK, fmt.Sprintf("published rows will be deleted after %v", c.cfg.CleanupAfter))
	}
	return err
}
