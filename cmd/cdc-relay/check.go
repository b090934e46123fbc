package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"cdc-relay/internal/config"
	"cdc-relay/internal/preflight"
	"cdc-relay/internal/relay"
)

func init() {
	register("check", "Try all that run needs, and print each problem with its fix.", &checkVerb{})
}

type checkVerb struct{ reportFormat }

func (*checkVerb) Help() string {
	return `Changes nothing, and is safe beside a running relay. Warnings alone give exit code 0.

Examples:

    cdc-relay check --postgres postgres://relay@db/shop --kafka broker:9092
    cdc-relay check --config relay.yaml --json`
}

func (v *checkVerb) Run(ctx context.Context, cfg *config.Config) error {
	report, err := preflight.Check(ctx, cfg)
	if err != nil {
		return usageError(err)
	}
	var verdict error
	if report.Has(preflight.Gap) {
		verdict = fmt.Errorf("%w; follow the steps under GAP", relay.ErrGap)
	} else if report.Has(preflight.Error) {
		verdict = errors.New("the relay cannot work until the errors are fixed")
	}
	if v.JSON {
		return errors.Join(verdict, printJSON(map[string]any{"ok": verdict == nil, "findings": report}))
	}
	if err := report.Print(os.Stdout); err != nil || verdict != nil {
		return errors.Join(verdict, err)
	}
	conclusion := "The relay can run."
	if report.Has(preflight.Warning) {
		conclusion = "The relay can run, with the risks that the warnings name."
	}
	_, err = fmt.Println("\n" + conclusion)
	return err
}
