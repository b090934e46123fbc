package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cdc-relay/internal/deadletter"
	"cdc-relay/internal/kafka"
)

const watchInterval = 500 * time.Millisecond

var errStalled = errors.New("letting go of the slot")

// watch turns the producer's troubles into problems, and ends a leader that cannot reach Kafka.
type watch struct {
	*pipeline
	ticked   time.Time
	troubled time.Time // when something other than its own size last held a transaction up
}

func (w *watch) run(ctx context.Context) error {
	causes := map[kafka.TroubleKind]Cause{kafka.Unavailable: CauseKafka, kafka.TopicRefused: CauseTopic, kafka.Blocked: CauseBlocked}
	for sleep(ctx, watchInterval) {
		troubles, silence := w.producer.Troubles()
		wasPaused := w.tick()
		for kind, cause := range causes {
			trouble, found := troubles[kind]
			if found && time.Since(trouble.Since) < watchInterval {
				continue // a new topic or leader takes a moment
			}
			if found {
				w.troubled = time.Now()
			}
			if found && kind == kafka.Blocked {
				if err := w.checkDeadlock(); err != nil {
					return err
				}
				trouble.Err = fmt.Errorf("%w; %s", trouble.Err, w.whyNotParked())
			}
			w.board.report(byProducer+reporter(kind), cause, trouble.Err)
		}
		if silence > w.cfg.StallTimeout && !wasPaused {
			return fromKafka(fmt.Errorf("%w: Kafka has not answered for %s", errStalled, silence.Round(time.Second)))
		}
	}
	return nil
}

// tick reports whether the process has been paused since the last one.
func (w *watch) tick() bool {
	paused := time.Since(w.ticked) > 4*watchInterval
	if w.ticked = time.Now(); paused {
		w.troubled = w.ticked
	}
	return paused
}

// checkDeadlock is for a relay that waits for room. If only a commit lets more letters go, and that waits for the end of
// the database transaction, the room will never come.
func (w *watch) checkDeadlock() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.cutWanted || !w.keeper.NeedsCheckpoint() {
		return nil
	}
	return usagef("one database transaction needs more room than the dead letters have, and with --exactly-once only %d of them "+
		"can be released before it ends. Raise --max-dead-letters or --max-dead-letter-size so that all its events fit", deadletter.MaxUnrecorded)
}

func (w *watch) whyNotParked() string {
	if fix := w.keeper.Unavailable(); fix != "" {
		return fix
	}
	return fmt.Sprintf("the dead letters are at their cap of %d events or %d bytes: retry or discard some, or raise --max-dead-letters or --max-dead-letter-size",
		w.cfg.MaxDeadLetters, w.cfg.MaxDeadLetterSize)
}

// explain replaces a failure that would come again and again: a database transaction that outlasts a Kafka one.
// One that had been read to its end may only have been unlucky, and gets a second try. The workers have stopped.
func (w *watch) explain(reason error) error {
	w.tick()
	age := w.producer.TransactionAge()
	if cause, _ := classify(reason, true); cause != CauseKafka || age < w.cfg.TransactionTimeout || time.Since(w.troubled) < age {
		return reason
	}
	if !w.cutWanted && w.timedOutAfter != w.confirmed {
		w.timedOutAfter = w.confirmed
		return fmt.Errorf("a Kafka transaction lasted longer than --transaction-timeout: %w", reason)
	}
	return usagef("one database transaction takes longer to publish than a Kafka transaction may last (%s). "+
		"Raise --transaction-timeout, and the brokers' transaction.max.timeout.ms if that is lower", w.cfg.TransactionTimeout)
}
