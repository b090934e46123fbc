package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"cdc-relay/internal/backfill"
	"cdc-relay/internal/config"
	"cdc-relay/internal/relay"
)

func init() { register("backfill", "Publish rows that are in the outbox again.", &backfillVerb{}) }

type backfillVerb struct {
	Where   string   `placeholder:"SQL" help:"Publish the rows that match this condition."`
	All     bool     `help:"Publish all rows."`
	From    []string `placeholder:"TABLE" sep:"none" help:"Read only this one of the relay's tables. Repeatable."`
	OrderBy string   `placeholder:"COLUMN" help:"Order of the rows. Default: that of --backfill-order-by."`
	DryRun  bool     `help:"Only count the rows."`
	reportFormat
}

func (*backfillVerb) Help() string {
	return `Give the relay's settings, so that the records are the same. It leaves the slot alone and can run beside the relay,
but consumers then see old events among new ones. The exit code is 1 if a row could not be published.

Examples:

    cdc-relay backfill --config relay.yaml --where "created_at >= '2026-03-01 09:00Z'" --order-by created_at
    cdc-relay backfill --config relay.yaml --where "aggregateid = '42'" --dry-run
    cdc-relay backfill --config relay.yaml --all --from billing.outbox`
}

func (v *backfillVerb) Run(ctx context.Context, cfg *config.Config, log *slog.Logger) error {
	if v.All == (v.Where != "") {
		return usageError(errors.New("choose the rows with either --where or --all"))
	}
	r, err := relay.New(cfg, log)
	if err != nil {
		return usageError(err)
	}
	if v.OrderBy == "" {
		v.OrderBy = cfg.BackfillOrderBy
	}
	job, err := r.PlanRepublishing(ctx, v.From, backfill.Selection{Where: v.Where, OrderBy: v.OrderBy})
	if err != nil {
		return err
	}
	if !v.DryRun {
		bar := progressbar.NewOptions64(max(job.Rows, 1), progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionShowCount(), progressbar.OptionShowIts(),
			progressbar.OptionSetItsString("rows"), progressbar.OptionClearOnFinish())
		err = job.Run(ctx, func(read int64) { _ = bar.Set64(min(read, job.Rows)) }) // a broken terminal stops nothing
		_ = bar.Finish()
	}
	if err == nil && job.Refused > 0 {
		err = errors.New("some rows could not be published; the log gives the reasons")
	}
	if v.JSON {
		return errors.Join(err, printJSON(job))
	}
	fmt.Printf("Chosen rows: %d. Published: %d. Refused: %d.\n", job.Rows, job.Published, job.Refused)
	return err
}
