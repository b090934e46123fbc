package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/cenkalti/backoff/v5"
)

var (
	// ErrFenced means that a newer leader, or the timeout of a transaction, has ended this producer.
	ErrFenced = errors.New("Kafka has fenced this producer") //nolint:staticcheck // a name
	// ErrNotPermitted means that Kafka's ACLs or settings rule out what the config asks for.
	ErrNotPermitted = errors.New("Kafka does not permit it") //nolint:staticcheck // a name
)

// coordinator speaks to the broker that runs the transactions of an id. One goroutine uses it at a time.
type coordinator struct {
	cluster *Cluster
	id      string // empty without transactions, when any broker serves
	address string // empty until it is found
}

// call repeats a request until the coordinator has accepted it or refused it for good.
func (c *coordinator) call(ctx context.Context, request func(address string) error) error {
	_, err := retry(ctx, c.cluster, func() (none struct{}, err error) {
		if c.address == "" {
			c.address, err = c.find(ctx)
		}
		if err == nil {
			err = request(c.address)
		}
		code, _ := errors.AsType[sarama.KError](err)
		switch code {
		case sarama.ErrConcurrentTransactions, sarama.ErrOffsetsLoadInProgress:
		case sarama.ErrInvalidProducerEpoch, sarama.ErrProducerFenced:
			err = backoff.Permanent(fmt.Errorf("%w: %w", ErrFenced, err))
		case sarama.ErrTransactionalIDAuthorizationFailed:
			err = backoff.Permanent(fmt.Errorf("%w: grant Write and Describe on the transactional id %s", ErrNotPermitted, c.id))
		case sarama.ErrClusterAuthorizationFailed:
			err = backoff.Permanent(fmt.Errorf("%w: grant Write on the outbox topics", ErrNotPermitted))
		case sarama.ErrInvalidTransactionTimeout:
			err = backoff.Permanent(fmt.Errorf("%w: --transaction-timeout is above the brokers' transaction.max.timeout.ms", ErrNotPermitted))
		case sarama.ErrInvalidTxnState, sarama.ErrInvalidProducerIDMapping, sarama.ErrTransactionAbortable:
			err = backoff.Permanent(err)
		default:
			if err != nil {
				c.address = ""
			}
		}
		return none, err
	})
	return err
}

func (c *coordinator) find(ctx context.Context) (string, error) {
	if _, err := c.cluster.Metadata(ctx, nil, false); err != nil || c.id == "" {
		return c.cluster.anyAddress(), err
	}
	request := &sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: c.id, CoordinatorType: sarama.CoordinatorTransaction}
	response, err := ask(ctx, c.cluster, c.cluster.anyAddress(), (*sarama.Broker).FindCoordinator, request)
	if err != nil {
		return "", err
	}
	if response.Err != sarama.ErrNoError || response.Coordinator == nil {
		return "", fmt.Errorf("find the transaction coordinator: %w", response.Err)
	}
	return response.Coordinator.Addr(), nil
}

func (c *coordinator) initProducer(ctx context.Context) (id int64, epoch int16, err error) {
	err = c.call(ctx, func(address string) error {
		request := &sarama.InitProducerIDRequest{Version: 4, ProducerID: -1, ProducerEpoch: -1, TransactionTimeout: c.cluster.cfg.TransactionTimeout}
		if c.id != "" {
			request.TransactionalID = &c.id
		}
		response, err := ask(ctx, c.cluster, address, (*sarama.Broker).InitProducerID, request)
		if err != nil {
			return err
		}
		id, epoch = response.ProducerID, response.ProducerEpoch
		return asError(response.Err)
	})
	if err != nil {
		err = fmt.Errorf("take a producer id: %w", err)
	}
	return id, epoch, err
}

// Fence ends the producer that has this transactional id, and its open transaction.
func (c *Cluster) Fence(ctx context.Context, transactionalID string) error {
	_, _, err := (&coordinator{cluster: c, id: transactionalID}).initProducer(ctx)
	return err
}
