// Package kafka publishes records in order, and keeps the relay's checkpoint.
//
// It batches on sarama's Broker, because sarama's AsyncProducer goes on writing a key's later records after an
// earlier one has failed.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/cenkalti/backoff/v5"
	"github.com/rcrowley/go-metrics"

	"cdc-relay/internal/config"
)

const (
	// brokerTimeout is how long a broker may work on a request, and socketTimeout how long we wait for it.
	brokerTimeout   = 10 * time.Second
	socketTimeout   = 15 * time.Second
	metadataTimeout = 5 * time.Second
	noBroker        = -1
)

func init() { metrics.UseNilMetrics = true } // sarama would keep histograms for each topic

// Cluster holds connections to the brokers. Unlike sarama's Client, it can abandon a request, and a silent broker
// holds up no other. It is safe for concurrent use.
type Cluster struct {
	cfg *config.Config

	mu        sync.Mutex
	brokers   map[int32]string
	preferred string // the address that last gave metadata
	idle      map[string][]*connection
}

type connection struct {
	broker *sarama.Broker
	socket net.Conn
}

// Dial gives sarama the socket that we opened, so that we can close it under a request.
func (c *connection) Dial(string, string) (net.Conn, error) { return c.socket, nil }

func (c *connection) close() {
	_ = c.socket.Close() // first, because the broker's Close waits for a request in progress
	_ = c.broker.Close()
}

// Connect returns once a broker has answered, or each has failed once.
func Connect(ctx context.Context, cfg *config.Config) (*Cluster, error) {
	c := &Cluster{cfg: cfg, idle: map[string][]*connection{}}
	if _, err := c.Metadata(ctx, nil, false); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close closes the connections that are not in use.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for address := range c.idle {
		c.dropIdle(address)
	}
}

func (c *Cluster) dropIdle(address string) {
	for _, conn := range c.idle[address] {
		conn.close()
	}
	delete(c.idle, address)
}

func (c *Cluster) connection(ctx context.Context, address string) (*connection, error) {
	c.mu.Lock()
	if idle := c.idle[address]; len(idle) > 0 {
		c.idle[address] = idle[:len(idle)-1]
		defer c.mu.Unlock()
		return idle[len(idle)-1], nil
	}
	c.mu.Unlock()

	conn := &connection{broker: sarama.NewBroker(address)}
	conf := sarama.NewConfig()
	conf.ClientID = "cdc-relay"
	conf.Net.ReadTimeout, conf.Net.WriteTimeout = socketTimeout, socketTimeout
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, conn
	err := secure(ctx, conf, c.cfg.Security)
	if err != nil {
		return nil, err
	}
	if conn.socket, err = (&net.Dialer{Timeout: metadataTimeout}).DialContext(ctx, "tcp", address); err != nil {
		return nil, err
	}
	if err := conn.broker.Open(conf); err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// ask sends one request on a connection of its own. After an error the request may or may not have been carried out.
func ask[Request, Response any](ctx context.Context, c *Cluster, address string,
	send func(*sarama.Broker, Request) (Response, error), request Request,
) (response Response, err error) {
	if address == "" {
		return response, sarama.ErrBrokerNotAvailable
	}
	conn, err := c.connection(ctx, address)
	if err != nil {
		return response, fmt.Errorf("broker %s: %w", address, err)
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.socket.Close() })
	response, err = send(conn.broker, request)
	if interrupted := !keep(); interrupted {
		err = context.Cause(ctx)
	}
	if err != nil {
		conn.close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.dropIdle(address) // they have most likely met the same fate
		return response, fmt.Errorf("broker %s: %w", address, err)
	}
	c.idle[address] = append(c.idle[address], conn)
	return response, nil
}

// address returns "" for a broker that is not in the cluster now.
func (c *Cluster) address(broker int32) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.brokers[broker]
}

// anyAddress returns a broker that has answered lately.
func (c *Cluster) anyAddress() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.preferred
}

// Metadata describes the topics, as the first broker that answers sees them.
func (c *Cluster) Metadata(ctx context.Context, topics []string, autoCreate bool) (*sarama.MetadataResponse, error) {
	c.mu.Lock()
	addresses := slices.Concat([]string{c.preferred}, c.cfg.Kafka, slices.Collect(maps.Values(c.brokers)))
	c.mu.Unlock()

	var firstErr error
	for i, address := range addresses {
		if address == "" || slices.Contains(addresses[:i], address) {
			continue
		}
		attempt, cancel := context.WithTimeoutCause(ctx, metadataTimeout, fmt.Errorf("no answer within %s", metadataTimeout))
		request := &sarama.MetadataRequest{Version: 8, Topics: append([]string{}, topics...), AllowAutoTopicCreation: autoCreate}
		response, err := ask(attempt, c, address, (*sarama.Broker).GetMetadata, request)
		cancel()
		if err == nil && len(response.Brokers) == 0 {
			err = fmt.Errorf("broker %s: %w", address, sarama.ErrBrokerNotAvailable)
		}
		if err == nil {
			c.learn(address, response.Brokers)
			return response, nil
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	if firstErr == nil {
		firstErr = errors.New("no broker is configured")
	}
	return nil, fmt.Errorf("reach Kafka: %w", firstErr)
}

func (c *Cluster) learn(from string, brokers []*sarama.Broker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.preferred, c.brokers = from, map[int32]string{}
	for _, broker := range brokers {
		c.brokers[broker.ID()] = broker.Addr()
	}
}

// newBackoff starts short, because a new leader or the end of a transaction is usually milliseconds away.
func newBackoff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 2 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 1.6, MaxInterval: time.Second}
}

// retry repeats an operation until it succeeds, fails for good, or has failed for the stall timeout.
func retry[T any](ctx context.Context, c *Cluster, operation func() (T, error)) (T, error) {
	return backoff.Retry(ctx, operation, backoff.WithBackOff(newBackoff()), backoff.WithMaxElapsedTime(c.cfg.StallTimeout))
}

// asError turns Kafka's "no error" into nil.
func asError(code sarama.KError) error {
	if code == sarama.ErrNoError {
		return nil
	}
	return code
}
