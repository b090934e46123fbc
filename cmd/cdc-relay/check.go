package main

import (
	"context"
	"errors"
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
		verdict = relay.ErrGap
	} else if report.Has(preflight.Error) {
		verdict = errors.New("the relay cannot work until the errors are fixed")
	}
	if v.JSON {
		return errors.Join(verdict, printJSON(map[string]any{"ok": verdict == nil, "findings": report}))
	}
	return errors.Join(verdict, report.Print(os.Stdout))
}
