package relay

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"cdc-relay/internal/kafka"
	"cdc-relay/slot"
)

var (
	// ErrGap means that events may be missing, and a person must decide.
	ErrGap = errors.New("events may be missing")
	// ErrUsage means that the config must change.
	ErrUsage = errors.New("the config does not fit")
	// errSetup means that a server must be set up differently.
	errSetup = errors.New("cannot relay")
)

func usagef(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUsage, fmt.Errorf(format, args...))
}

func setupf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", errSetup, fmt.Errorf(format, args...))
}

// kafkaError marks an error as Kafka's rather than PostgreSQL's.
type kafkaError struct{ error }

func (e kafkaError) Unwrap() error { return e.error }

func fromKafka(err error) error {
	if err == nil {
		return nil
	}
	return kafkaError{err}
}

// classify says whose fault an error is, and whether trying again is pointless. Refused credentials end only a relay
// that has never worked, since a running one may be in the middle of a rotation.
func classify(err error, hasWorked bool) (cause Cause, halts bool) {
	_, isKafka := errors.AsType[kafkaError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refused := untrusted || errors.Is(err, sarama.ErrSASLAuthenticationFailed) || errors.Is(err, sarama.ErrUnsupportedSASLMechanism) ||
		errors.Is(err, kafka.ErrCredentials) || errors.Is(err, kafka.ErrNotPermitted) || slot.HasCode(err, "28", "3D", "42501", "53400")
	switch {
	case errors.Is(err, ErrGap):
		return CauseGap, true
	case errors.Is(err, ErrUsage), errors.Is(err, errSetup), errors.Is(err, slot.ErrUnsuitable),
		errors.Is(err, slot.ErrOtherService), errors.Is(err, kafka.ErrBadCheckpoint), refused && !hasWorked:
		return CauseSetup, true
	case isKafka:
		return CauseKafka, false
	}
	return CausePostgres, false
}
