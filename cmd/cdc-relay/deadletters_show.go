package main

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"cdc-relay/decoder"
	"cdc-relay/internal/config"
	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/tail"
)

type showLetterVerb struct {
	ID int64 `arg:"" help:"The letter, as list numbers it."`
	reportFormat
}

func (*showLetterVerb) Help() string {
	return `Prints the whole row or message, payload included.

Examples:

    cdc-relay dead-letters show 17 --config relay.yaml
    cdc-relay dead-letters show 17 --config relay.yaml --json | jq -r .content.payload`
}

// shownLetter holds a row's columns, or a message's prefix and content.
type shownLetter struct {
	deadletter.Summary
	Table   string                `json:"table,omitempty"`
	Content map[string]tail.Bytes `json:"content"`

	names []string // of the content, in order
}

func (v *showLetterVerb) Run(ctx context.Context, cfg *config.Config) error {
	return atDesk(ctx, cfg, func(desk deadletter.Desk) error {
		letter, err := v.read(ctx, desk)
		switch {
		case err != nil:
			return err
		case v.JSON:
			return printJSON(letter)
		}
		return letter.print()
	})
}

func (v *showLetterVerb) read(ctx context.Context, desk deadletter.Desk) (*shownLetter, error) {
	ids := []int64{v.ID}
	summaries, _, err := desk.List(ctx, deadletter.Choice{IDs: ids}, 1)
	if err != nil {
		return nil, err
	}
	sources, err := deadletter.Sources(ctx, desk.DB, ids)
	if err != nil {
		return nil, err
	}
	source := sources[v.ID]
	if len(summaries) == 0 || source == nil {
		return nil, fmt.Errorf("the relay %s has no parked letter %d", desk.Relay, v.ID)
	}
	var change decoder.Message
	if err := change.Decode(source.Data); err != nil {
		return nil, fmt.Errorf("decode letter %d: %w", v.ID, err)
	}
	letter := &shownLetter{Summary: summaries[0], Content: map[string]tail.Bytes{}}
	if source.Table == nil {
		letter.add("prefix", change.Prefix)
		letter.add("message", change.Content)
		return letter, nil
	}
	letter.Table = source.Table.String()
	for i, column := range source.Table.Columns[:min(len(source.Table.Columns), len(change.New))] {
		letter.add(column.Name, change.New[i])
	}
	return letter, nil
}

func (l *shownLetter) add(name string, value []byte) {
	l.names, l.Content[name] = append(l.names, name), value
}

// print quotes the content, which could otherwise drive the terminal.
func (l *shownLetter) print() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Letter\t%d\nReason\t%s: %s\nEvent\t%s\nTopic\t%s\nKey\t%s\nCommitted\t%s\nParked\t%s\nAttempts\t%d\n",
		l.ID, l.Reason, l.Detail, orDash(l.EventID), orDash(l.Topic), orDash(l.Key),
		l.CommittedAt.Format(time.RFC3339), l.ParkedAt.Format(time.RFC3339), l.Attempts)
	if l.Table != "" {
		fmt.Fprintf(table, "Table\t%s\n", l.Table)
	}
	fmt.Fprintln(table)
	for _, name := range l.names {
		if value := l.Content[name]; value == nil {
			fmt.Fprintf(table, "%s\tNULL\n", name)
		} else {
			fmt.Fprintf(table, "%s\t%#q\n", name, []byte(value))
		}
	}
	return table.Flush()
}
