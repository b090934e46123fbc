package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"cdc-relay/internal/config"
)

// ErrCredentials means that a certificate or a secret cannot be read, or that the token endpoint has refused it.
var ErrCredentials = errors.New("unusable credentials")

// secure sets up TLS and SASL for one connection. It reads every file again, so that rotation needs no restart.
func secure(ctx context.Context, conf *sarama.Config, s config.Security) (err error) {
	if conf.Net.TLS.Enable = s.UsesKafkaTLS(); conf.Net.TLS.Enable {
		if conf.Net.TLS.Config, err = brokerTLS(s); err != nil {
			return fmt.Errorf("%w: %w", ErrCredentials, err)
		}
	}
	if s.KafkaSASL == "" {
		return nil
	}
	sasl := &conf.Net.SASL
	sasl.Enable, sasl.Mechanism, sasl.User = true, sarama.SASLMechanism(s.KafkaSASL), s.KafkaUser
	if sasl.Password, err = s.ReadKafkaPassword(); err != nil {
		return fmt.Errorf("%w: %w", ErrCredentials, err)
	}
	switch sasl.Mechanism {
	case sarama.SASLTypeSCRAMSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case sarama.SASLTypeSCRAMSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	case sarama.SASLTypeOAuth:
		provider := tokenProvider{s}
		sasl.TokenProvider = provider
		// sarama asks without a context, so the token is fetched here, where the wait can be cancelled.
		_, err = provider.token(ctx)
	}
	return err
}

type scramClient struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

// Begin skips SASLprep, as Kafka does.
func (c *scramClient) Begin(user, password, authzID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authzID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}
