package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"cdc-relay/internal/config"
	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
	"cdc-relay/internal/relay"
	"cdc-relay/slot"
)

func init() {
	register("dead-letters", "List, show, retry or discard the events that could not be published.", &deadLettersVerb{})
}

type deadLettersVerb struct {
	List    listLettersVerb    `cmd:"" help:"List parked events in commit order."`
	Show    showLetterVerb     `cmd:"" help:"Show one parked event with its content."`
	Retry   retryLettersVerb   `cmd:"" help:"Have the relay try parked events again."`
	Discard discardLettersVerb `cmd:"" help:"Erase parked events, and so release those behind them."`
}

func (*deadLettersVerb) Help() string {
	return `Needs only PostgreSQL, and is safe beside a running relay. Give the relay's --name or --slot if it has its own.

Examples:

    cdc-relay dead-letters list --config relay.yaml
    cdc-relay dead-letters show 17 --config relay.yaml
    cdc-relay dead-letters retry --topic outbox.event.order --config relay.yaml
    cdc-relay dead-letters discard --reason malformed --config relay.yaml`
}

// atDesk runs work on the relay's letters, and adds the fix to an error about their table.
func atDesk(ctx context.Context, cfg *config.Config, work func(deadletter.Desk) error) error {
	conn, err := relay.NewServer(cfg).Connect(ctx)
	if err != nil {
		return err
	}
	defer slot.Close(conn)
	switch err := work(deadletter.Desk{DB: conn, Relay: cfg.Name}); {
	case slot.HasCode(err, "42P01", "3F000"):
		return fmt.Errorf("this database has no table %s, so nothing has been parked in it. The relay or cdc-relay setup creates it", deadletter.Table)
	case slot.HasCode(err, "42501"):
		access, accessErr := deadletter.CheckAccess(ctx, conn)
		return errors.Join(fmt.Errorf("%w. Run %s", err, access.Grant), accessErr)
	default:
		return err
	}
}

type letterFilter struct {
	Topic  string `placeholder:"NAME" help:"Only the letters for this topic."`
	Reason string `placeholder:"NAME" help:"Only the letters with this reason: malformed, invalid-topic, too-large, rejected, topic-missing, topic-forbidden or waiting."`
}

func (f letterFilter) choice(ids []int64) (deadletter.Choice, error) {
	var reasons []string
	for _, reason := range kafka.Reasons {
		reasons = append(reasons, string(reason))
	}
	if f.Reason != "" && !slices.Contains(reasons, f.Reason) {
		return deadletter.Choice{}, usageError(fmt.Errorf("--reason: %q is not one of %s", f.Reason, strings.Join(reasons, ", ")))
	}
	return deadletter.Choice{IDs: ids, Topic: f.Topic, Reason: f.Reason}, nil
}

// letterSelection never means all letters by omission.
type letterSelection struct {
	IDs []int64 `arg:"" optional:"" name:"id" help:"Letters, as list numbers them."`
	letterFilter
	All bool `help:"All of this relay's letters."`
	reportFormat
}

func (s letterSelection) choice() (deadletter.Choice, error) {
	if narrowed := len(s.IDs) > 0 || s.letterFilter != (letterFilter{}); narrowed == s.All {
		return deadletter.Choice{}, usageError(errors.New("choose letters by id, --topic or --reason, or else give --all alone"))
	}
	return s.letterFilter.choice(s.IDs)
}

// shortfall returns an error if the selection has found less than it named.
func (s letterSelection) shortfall(relayName string, found int) error {
	named := len(slices.Compact(slices.Sorted(slices.Values(s.IDs))))
	switch {
	case found == 0 && !s.All:
		return fmt.Errorf("no parked letter of the relay %s matches", relayName)
	case found < named:
		return fmt.Errorf("only %d of the %d ids match a parked letter of the relay %s", found, named, relayName)
	}
	return nil
}

type listLettersVerb struct {
	letterFilter
	Limit uint32 `default:"100" placeholder:"N" help:"Most letters to print. Default: ${default}."`
	reportFormat
}

func (*listLettersVerb) Help() string {
	return `Examples:

    cdc-relay dead-letters list --postgres postgres://relay@db/shop
    cdc-relay dead-letters list --config relay.yaml --reason too-large --json`
}

func (v *listLettersVerb) Run(ctx context.Context, cfg *config.Config) error {
	choice, err := v.choice(nil)
	if err != nil {
		return err
	}
	if v.Limit == 0 {
		return usageError(errors.New("--limit must be at least 1"))
	}
	return atDesk(ctx, cfg, func(desk deadletter.Desk) error {
		letters, total, err := desk.List(ctx, choice, int64(v.Limit))
		switch {
		case err != nil:
			return err
		case v.JSON:
			return printJSON(map[string]any{"relay": cfg.Name, "total": total, "letters": letters})
		case total == 0:
			fmt.Printf("No parked letter of the relay %s matches.\n", cfg.Name)
			return nil
		}
		return printLetters(letters, total)
	})
}

func printLetters(letters []deadletter.Summary, total int64) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tCOMMITTED\tREASON\tTOPIC\tKEY\tEVENT\tSIZE\tDETAIL")
	for _, l := range letters {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%.40s\t%.40s\t%s\t%s\n", l.ID, l.CommittedAt.Format(time.RFC3339), l.Reason,
			orDash(l.Topic), orDash(l.Key), orDash(l.EventID), humanize.Bytes(uint64(l.Size)), l.Detail)
	}
	if hidden := total - int64(len(letters)); hidden > 0 {
		fmt.Fprintf(table, "and %s more; raise --limit to see them\n", humanize.Comma(hidden))
	}
	return table.Flush()
}

func orDash(text *string) string {
	if text == nil {
		return "-"
	}
	return *text
}

type discardLettersVerb struct{ letterSelection }

func (*discardLettersVerb) Help() string {
	return `The events are never published, and this cannot be undone. --topic and --all include the letters that only wait.

Examples:

    cdc-relay dead-letters discard 17 18 --config relay.yaml
    cdc-relay dead-letters discard --topic outbox.event.order --reason too-large --config relay.yaml`
}

func (v *discardLettersVerb) Run(ctx context.Context, cfg *config.Config) error {
	choice, err := v.choice()
	if err != nil {
		return err
	}
	return atDesk(ctx, cfg, func(desk deadletter.Desk) error {
		count, err := desk.Discard(ctx, choice)
		switch {
		case err != nil:
			return err
		case v.JSON:
			err = printJSON(map[string]int64{"discarded": count})
		default:
			_, err = fmt.Printf("Discarded: %d.\n", count)
		}
		return errors.Join(err, v.shortfall(cfg.Name, int(count)))
	})
}
