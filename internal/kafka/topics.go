package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/IBM/sarama"

	"cdc-relay/internal/config"
)

// TopicRules say how missing topics are created.
type TopicRules []topicRule

type topicRule struct {
	include, exclude []*regexp.Regexp // no include matches all
	detail           *sarama.TopicDetail
}

// NewTopicRules compiles the config's groups, and its general partitions and replication.
func NewTopicRules(cfg *config.Config) (TopicRules, error) {
	groups := slices.Clone(cfg.TopicGroups)
	if cfg.TopicPartitions != 0 || cfg.TopicReplication != 0 {
		groups = append(groups, config.TopicGroup{Partitions: cfg.TopicPartitions, Replication: cfg.TopicReplication})
	}
	var rules TopicRules
	var mistakes []error
	compile := func(patterns []string) (compiled []*regexp.Regexp) {
		for _, pattern := range patterns {
			whole, err := regexp.Compile(`^(?:` + pattern + `)$`)
			if err != nil {
				mistakes = append(mistakes, fmt.Errorf("topic-groups: %w", err))
			}
			compiled = append(compiled, whole)
		}
		return compiled
	}
	for _, group := range groups {
		rules = append(rules, topicRule{compile(group.Include), compile(group.Exclude), topicDetail(group)})
	}
	return rules, errors.Join(mistakes...)
}

func topicDetail(group config.TopicGroup) *sarama.TopicDetail {
	const brokerDefault = -1
	detail := &sarama.TopicDetail{
		NumPartitions:     cmp.Or(group.Partitions, brokerDefault),
		ReplicationFactor: cmp.Or(group.Replication, brokerDefault),
		ConfigEntries:     map[string]*string{},
	}
	for name, value := range group.Config {
		detail.ConfigEntries[name] = &value
	}
	return detail
}

// find returns nil for a topic that is left to the broker's auto-creation.
func (rules TopicRules) find(topic string) *sarama.TopicDetail {
	matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(topic) }
	for _, rule := range rules {
		if (len(rule.include) == 0 || slices.ContainsFunc(rule.include, matches)) && !slices.ContainsFunc(rule.exclude, matches) {
			return rule.detail
		}
	}
	return nil
}

// createTopics returns the refusal of each topic that does not exist afterwards.
func (c *Cluster) createTopics(ctx context.Context, details map[string]*sarama.TopicDetail) (map[string]error, error) {
	metadata, err := c.Metadata(ctx, nil, false)
	if err != nil {
		return nil, err
	}
	request := &sarama.CreateTopicsRequest{Version: 4, TopicDetails: details, Timeout: brokerTimeout}
	response, err := ask(ctx, c, c.address(metadata.ControllerID), (*sarama.Broker).CreateTopics, request)
	if err != nil {
		return nil, fmt.Errorf("create topics: %w", err)
	}
	refusals := map[string]error{}
	for topic, result := range response.TopicErrors {
		if result.Err != sarama.ErrNoError && result.Err != sarama.ErrTopicAlreadyExists {
			refusals[topic] = result
		}
	}
	return refusals, nil
}
