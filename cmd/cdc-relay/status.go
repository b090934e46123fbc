package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"cdc-relay/internal/config"
	"cdc-relay/internal/ops"
	"cdc-relay/internal/relay"
	"cdc-relay/slot"
)

func init() { register("status", "Show the slot's health, also when no relay runs.", &statusVerb{}) }

type statusVerb struct{ reportFormat }

func (*statusVerb) Help() string {
	return `Needs only PostgreSQL. With --wal-budget it also says how much of that is left. Exits with 1 if there is no slot, and with 3 if it has been invalidated.

Examples:

    cdc-relay status --postgres postgres://relay@db/shop
    cdc-relay status --config relay.yaml --json`
}

func (v *statusVerb) Run(ctx context.Context, cfg *config.Config) error {
	pool, err := relay.NewServer(cfg).Pool()
	if err != nil {
		return usageError(err)
	}
	defer pool.Close()
	report, err := ops.ReadSlotReport(ctx, pool, cfg)
	if slot.HasCode(err, "42P05", "26000") { // a prepared statement is there twice or not at all, so sessions are shared
		return slot.ErrPooler
	}
	if err != nil {
		return err
	}
	led, err := slot.IsLed(ctx, pool, cfg.Slot)
	if err != nil {
		return err
	}

	var verdict error
	var summary string
	switch health := report.Slot; {
	case health == nil:
		summary, verdict = "The slot "+cfg.Slot+" does not exist in this database.", explainMissingSlot(ctx, pool)
	case health.Lost:
		summary, verdict = "PostgreSQL has invalidated the slot.", fmt.Errorf("%w: cdc-relay check gives the steps to recover", relay.ErrGap)
	case health.Active:
		summary = "The slot is in use by " + health.Holder + "."
	case led:
		summary = "A relay leads but does not stream yet: it is starting, or publishing the rows that were already there."
	default:
		summary = "Nothing reads the slot, so events wait and its WAL grows. No relay runs, or none can work: cdc-relay check tells why."
	}
	if v.JSON {
		return errors.Join(verdict, printJSON(struct {
			Name     string `json:"name"`
			SlotName string `json:"slot_name"`
			Summary  string `json:"summary"`
			ops.SlotReport
		}{cfg.Name, cfg.Slot, summary, report}))
	}
	fmt.Println(summary)
	if report.Slot == nil {
		return verdict
	}
	return errors.Join(verdict, printSlotReport(cfg, report))
}

func explainMissingSlot(ctx context.Context, db slot.Querier) error {
	others, err := slot.Names(ctx, db)
	if len(others) > 0 {
		return fmt.Errorf("choose a slot with --slot, or ask cdc-relay check whether this one was lost. This database has: %s", strings.Join(others, ", "))
	}
	return errors.Join(err, errors.New("run cdc-relay check to learn whether the slot was lost or never made"))
}

func printSlotReport(cfg *config.Config, report ops.SlotReport) error {
	size := func(bytes *int64, otherwise string) string {
		if bytes == nil {
			return otherwise
		}
		return humanize.Bytes(uint64(*bytes))
	}
	health, deadLetters, failover := report.Slot, "unknown", "no; cdc-relay check says what it needs"
	if report.DeadLetters != nil {
		deadLetters = humanize.Comma(*report.DeadLetters)
	}
	if health.SurvivesFailover {
		failover = "yes"
	}
	rows := [][2]string{
		{"Relay", cfg.Name},
		{"Slot", cfg.Slot},
		{"Confirmed up to", health.Confirmed},
		{"Lag", size(health.LagBytes, "unknown")},
		{"Retained WAL", size(health.RetainedBytes, "unknown")},
		{"WAL left", size(report.WALLeftBytes, "no limit; the disk can fill")},
		{"Survives a failover", failover},
		{"Dead letters", deadLetters},
	}
	if writer := report.OldestWriter; writer != nil {
		description := writer.Description
		if writer.AgeSeconds != nil {
			description += fmt.Sprintf(", open for %v", time.Duration(*writer.AgeSeconds)*time.Second)
		}
		rows = append(rows, [2]string{"Oldest transaction", description})
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintf(table, "  %s\t%s\n", row[0], row[1])
	}
	return table.Flush()
}
