package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cdc-relay/internal/config"
	"cdc-relay/internal/deadletter"
	"cdc-relay/slot"
)

type retryLettersVerb struct {
	letterSelection
	Wait time.Duration `default:"1m" placeholder:"DURATION" help:"How long to wait for the outcome; 0 only leaves the request. Default: ${default}."`
}

func (*retryLettersVerb) Help() string {
	return `The running relay publishes them with its own settings, each key's in order, and then those that wait behind them.
If no relay runs, the next one does. After waiting, the exit code is 1 unless all were published.

Examples:

    cdc-relay dead-letters retry 17 --config relay.yaml
    cdc-relay dead-letters retry --reason too-large --config relay.yaml
    cdc-relay dead-letters retry --all --wait 0 --config relay.yaml`
}

func (v *retryLettersVerb) Run(ctx context.Context, cfg *config.Config) error {
	choice, err := v.choice()
	if err != nil {
		return err
	}
	return atDesk(ctx, cfg, func(desk deadletter.Desk) error {
		request, err := desk.Retry(ctx, choice)
		if err != nil {
			return err
		}
		led, err := slot.IsLed(ctx, desk.DB, cfg.Slot)
		if err != nil {
			return err
		}
		outcome, verdict := deadletter.Outcome{Pending: len(request.IDs)}, v.shortfall(cfg.Name, len(request.IDs))
		if led && v.Wait > 0 {
			if outcome, err = v.await(ctx, desk, request); err != nil {
				return err
			}
			if outcome.Parked+outcome.Pending > 0 {
				verdict = errors.New("not all were published; cdc-relay dead-letters list says why")
			}
		}
		if v.JSON {
			return errors.Join(verdict, printJSON(outcome))
		}
		fmt.Printf("Published: %d. Still parked: %d. Pending: %d.\n", outcome.Published, outcome.Parked, outcome.Pending)
		if !led && outcome.Pending > 0 {
			fmt.Println("No relay is running. The next one retries them.")
		}
		return verdict
	})
}

func (v *retryLettersVerb) await(ctx context.Context, desk deadletter.Desk, request deadletter.Request) (deadletter.Outcome, error) {
	for deadline := time.Now().Add(v.Wait); ; time.Sleep(250 * time.Millisecond) {
		outcome, err := desk.Outcome(ctx, request)
		if err != nil || outcome.Pending == 0 || time.Now().After(deadline) {
			return outcome, err
		}
	}
}
