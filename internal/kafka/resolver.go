package kafka

import (
	"fmt"
	"maps"
	"time"

	"github.com/IBM/sarama"
)

// metadataAge is how long it may take to notice that a topic has more partitions. Java's producer does the same.
const metadataAge = 5 * time.Minute

func (p *Producer) askMetadata(t *topic) {
	t.stale = false
	if _, asked := p.unsure[t]; !asked {
		p.unsure[t] = struct{}{}
		signal(p.resolve)
	}
}

// retryLater is the one pause between attempts, whatever has failed.
func (p *Producer) retryLater(t *topic) {
	now := time.Now()
	if now.Sub(t.failedAt) > socketTimeout {
		t.backoff.Reset()
	}
	if !t.retryAt.After(now) {
		t.failedAt, t.retryAt = now, now.Add(t.backoff.NextBackOff())
	}
	p.askMetadata(t)
}

// resolveTopics finds the partitions and leaders of the topics that ask for them.
func (p *Producer) resolveTopics() {
	aging := time.NewTicker(metadataAge)
	defer aging.Stop()
	for p.ctx.Err() == nil {
		due, next := p.dueTopics()
		if len(due) > 0 {
			p.lookUp(due)
			continue
		}
		select {
		case <-p.ctx.Done():
		case <-p.resolve:
		case <-time.After(next):
		case <-aging.C:
			p.age()
		}
	}
}

func (p *Producer) age() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, t := range p.topics {
		t.stale = true
		if _, asked := p.unsure[t]; !asked && len(t.partitions) == 0 && len(t.unassigned) == 0 {
			delete(p.topics, name) // others must stay, for their sequence numbers
		}
	}
}

func (p *Producer) dueTopics() (due map[string]*topic, next time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	due, next = map[string]*topic{}, metadataAge
	now := time.Now()
	for t := range p.unsure {
		if wait := t.retryAt.Sub(now); wait > 0 {
			next = min(next, wait)
			continue
		}
		delete(p.unsure, t)
		if len(t.unassigned) > 0 || t.hasQueued() {
			due[t.name] = t
		}
	}
	if len(due) > 0 && p.unreachableSince.IsZero() {
		p.unreachableSince = now
	} else if len(due) == 0 && len(p.unsure) == 0 {
		p.unreachableSince = time.Time{}
	}
	return due, next
}

func (p *Producer) lookUp(topics map[string]*topic) {
	var leftToBroker, created []string
	for name, t := range topics {
		if t.isOwn || p.options.Topics.find(name) != nil {
			created = append(created, name)
		} else {
			leftToBroker = append(leftToBroker, name)
		}
	}
	for autoCreate, names := range map[bool][]string{true: leftToBroker, false: created} {
		if len(names) == 0 {
			continue
		}
		metadata, err := p.cluster.Metadata(p.ctx, names, autoCreate)
		var refusals map[string]error
		if err == nil && !autoCreate {
			refusals, err = p.createMissing(metadata, topics)
		}
		p.apply(names, topics, metadata, refusals, err)
	}
}

// createMissing also brings back a deleted checkpoint topic, while this leader still has the checkpoint to put in it.
func (p *Producer) createMissing(metadata *sarama.MetadataResponse, topics map[string]*topic) (map[string]error, error) {
	missing, refusals := map[string]*sarama.TopicDetail{}, map[string]error{}
	for _, found := range metadata.Topics {
		switch t := topics[found.Name]; {
		case t == nil || found.Err != sarama.ErrUnknownTopicOrPartition:
		case !t.isOwn:
			missing[t.name] = p.options.Topics.find(t.name)
		default:
			if err := p.cluster.createCheckpointTopic(p.ctx, t.name, len(metadata.Brokers)); err != nil {
				// Only the text is kept: the topic is missing, not forbidden, and someone else may yet create it.
				refusals[t.name] = fmt.Errorf("it cannot be created again (%s). Create it with one partition and cleanup.policy=compact", err.Error())
			}
		}
	}
	if len(missing) == 0 {
		return refusals, nil
	}
	refused, err := p.cluster.createTopics(p.ctx, missing)
	maps.Copy(refusals, refused)
	return refusals, err
}

func (p *Producer) apply(names []string, topics map[string]*topic, metadata *sarama.MetadataResponse, notCreated map[string]error, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	answers := map[string]*sarama.TopicMetadata{}
	if p.unreachable = err; err == nil {
		p.unreachableSince = time.Time{}
		for _, answer := range metadata.Topics {
			answers[answer.Name] = answer
		}
	}
	for _, name := range names {
		t, answer := topics[name], answers[name]
		switch {
		case answer == nil:
			p.retryLater(t)
		case notCreated[name] != nil:
			p.topicRefused(t, notCreated[name])
		case answer.Err == sarama.ErrLeaderNotAvailable || answer.Err == sarama.ErrNoError && len(answer.Partitions) == 0:
			p.retryLater(t) // it is being created
		case answer.Err != sarama.ErrNoError:
			p.topicRefused(t, answer.Err)
		case len(answer.Partitions) < len(t.partitions):
			p.fail(fmt.Errorf("topic %s has gone from %d to %d partitions", name, len(t.partitions), len(answer.Partitions)))
		default:
			p.learnLeaders(t, answer.Partitions)
		}
	}
	p.flush()
}

func (p *Producer) learnLeaders(t *topic, partitions []*sarama.PartitionMetadata) {
	if t.refusal != nil && t.refusal.Reason == TopicMissing {
		t.refusal = nil
	}
	t.leaders = make([]int32, len(partitions))
	for _, found := range partitions {
		if int(found.ID) < len(t.leaders) {
			t.leaders[found.ID] = found.Leader
		}
	}
	p.assign(t)
	for _, part := range t.partitions {
		part.link = p.link(t.leaders[part.id])
		if part.link == nil && len(part.queue) > 0 && !part.inFlight {
			part.silentSince = time.Time{} // the cluster has answered, and another copy would fare no better
			p.retryPartition(part, Unavailable, sarama.ErrLeaderNotAvailable)
		}
		part.list()
	}
}
