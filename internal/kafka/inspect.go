package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/IBM/sarama"

	"cdc-relay/internal/config"
)

// TopicView is a topic as this principal sees it.
type TopicView struct {
	Missing           bool
	MayRead, MayWrite bool
	Partitions        int
	Leaderless        bool // some partition has no leader
}

// InspectTopic describes a topic without having it created.
func (c *Cluster) InspectTopic(ctx context.Context, name string) (TopicView, error) {
	request := &sarama.MetadataRequest{Version: 8, Topics: []string{name}, IncludeTopicAuthorizedOperations: true}
	response, err := ask(ctx, c, c.anyAddress(), (*sarama.Broker).GetMetadata, request)
	if err != nil {
		return TopicView{}, err
	}
	if len(response.Topics) != 1 {
		return TopicView{}, sarama.ErrIncompleteResponse
	}
	topic := response.Topics[0]
	may := func(operation sarama.AclOperation) bool {
		unreported := topic.TopicAuthorizedOperations < 0
		return topic.Err != sarama.ErrTopicAuthorizationFailed && (unreported || topic.TopicAuthorizedOperations&(1<<operation) != 0)
	}
	return TopicView{
		Missing: topic.Err == sarama.ErrUnknownTopicOrPartition,
		MayRead: may(sarama.AclOperationRead), MayWrite: may(sarama.AclOperationWrite), Partitions: len(topic.Partitions),
		Leaderless: slices.ContainsFunc(topic.Partitions, func(p *sarama.PartitionMetadata) bool { return p.Leader == noBroker }),
	}, nil
}

// BrokerSettings counts the brokers and returns the settings of one, which are empty if this principal may not see them.
func (c *Cluster) BrokerSettings(ctx context.Context) (brokers int, settings map[string]string, err error) {
	metadata, err := c.Metadata(ctx, nil, false)
	if err != nil {
		return 0, nil, err
	}
	broker := metadata.Brokers[0]
	request := &sarama.DescribeConfigsRequest{
		Version: 2, Resources: []*sarama.ConfigResource{{Type: sarama.BrokerResource, Name: strconv.Itoa(int(broker.ID()))}},
	}
	response, err := ask(ctx, c, broker.Addr(), (*sarama.Broker).DescribeConfigs, request)
	if err != nil {
		return 0, nil, err
	}
	settings = map[string]string{}
	for _, resource := range response.Resources {
		for _, entry := range resource.Configs {
			settings[entry.Name] = entry.Value
		}
	}
	return len(metadata.Brokers), settings, nil
}

// Cover reports whether the relay would create the topic itself.
func (rules TopicRules) Cover(topic string) bool { return rules.find(topic) != nil }

// RehearseCreation returns why the topic could not be created by the rules, or else with the broker's defaults.
func (c *Cluster) RehearseCreation(ctx context.Context, topic string, rules TopicRules) error {
	detail := rules.find(topic)
	if detail == nil {
		detail = topicDetail(config.TopicGroup{})
	}
	request := &sarama.CreateTopicsRequest{
		Version: 4, TopicDetails: map[string]*sarama.TopicDetail{topic: detail}, Timeout: brokerTimeout, ValidateOnly: true,
	}
	response, err := askController(ctx, c, (*sarama.Broker).CreateTopics, request)
	if err != nil {
		return err
	}
	if result := response.TopicErrors[topic]; result != nil && result.Err != sarama.ErrNoError && result.Err != sarama.ErrTopicAlreadyExists {
		return result
	}
	return nil
}

// MayTransact reports whether this principal may write under the transactional id.
func (c *Cluster) MayTransact(ctx context.Context, id string) (bool, error) {
	// The broker checks the ACL before it finds that there is no such producer, so this ends nobody's transaction.
	request := &sarama.EndTxnRequest{Version: 1, TransactionalID: id, ProducerID: -1, ProducerEpoch: -1}
	response, err := ask(ctx, c, c.anyAddress(), (*sarama.Broker).EndTxn, request)
	return err == nil && response.Err != sarama.ErrTransactionalIDAuthorizationFailed, err
}

// DeleteCheckpointTopic reports whether there was one to delete.
func (c *Cluster) DeleteCheckpointTopic(ctx context.Context) (bool, error) {
	topic := CheckpointTopic(c.cfg.Name)
	request := &sarama.DeleteTopicsRequest{Version: 3, Topics: []string{topic}, Timeout: brokerTimeout}
	response, err := askController(ctx, c, (*sarama.Broker).DeleteTopics, request)
	if err == nil {
		err = asError(response.TopicErrorCodes[topic])
	}
	if err != nil && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return false, fmt.Errorf("delete the topic %s: %w", topic, err)
	}
	return err == nil, nil
}

func askController[Request, Response any](ctx context.Context, c *Cluster,
	send func(*sarama.Broker, Request) (Response, error), request Request,
) (response Response, err error) {
	metadata, err := c.Metadata(ctx, nil, false)
	if err != nil {
		return response, err
	}
	return ask(ctx, c, c.address(metadata.ControllerID), send, request)
}
