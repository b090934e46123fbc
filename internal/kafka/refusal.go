package kafka

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// Reason says why an event is not published. Dead letters store it.
type Reason string

// The reasons.
const (
	Malformed      Reason = "malformed"
	InvalidTopic   Reason = "invalid-topic"
	TooLarge       Reason = "too-large"
	Rejected       Reason = "rejected"
	TopicMissing   Reason = "topic-missing"
	TopicForbidden Reason = "topic-forbidden"
	Waiting        Reason = "waiting"
)

// Reasons lists every Reason.
var Reasons = []Reason{Malformed, InvalidTopic, TooLarge, Rejected, TopicMissing, TopicForbidden, Waiting}

// Refusal is a Reason with its details, which hold no payload.
type Refusal struct {
	Reason Reason
	Detail string
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s: %s", r.Reason, r.Detail) }

var behindAnother = &Refusal{Waiting, "an earlier event of its topic and key is a dead letter"}

func (e *entry) explain(refusal *Refusal) error {
	return fmt.Errorf("event %.100q at %s cannot be published: %w", e.id(), e.source.Position, refusal)
}

// refuse takes the first entry out of the queue and parks it, with the later entries of its key.
// It reports false, and changes nothing, if there is no room for them all.
func (p *Producer) refuse(t *topic, queue *[]*entry, refusal *Refusal) bool {
	first := (*queue)[0]
	key := first.key()
	if _, discarded := p.parking.discarded[first.letter]; discarded {
		key = NoKey
	}
	follows := func(e *entry) bool {
		return e == first || key != NoKey && string(e.recordKey()) == string(first.recordKey()) && e.key() == key
	}
	queues := []*[]*entry{queue}
	if queue != &t.unassigned {
		queues = append(queues, &t.unassigned)
	}
	var moved []*entry
	for _, q := range queues {
		for _, e := range *q {
			if follows(e) {
				moved = append(moved, e)
			}
		}
	}
	if !p.parking.hasRoom(moved...) {
		return false
	}
	for _, q := range queues {
		*q = slices.DeleteFunc(*q, follows)
	}
	p.park(first, refusal)
	for _, e := range moved[1:] {
		p.park(e, behindAnother)
	}
	p.flush()
	return true
}

// topicRefused handles a topic that is missing or forbidden. Its events are parked once that has lasted for the
// configured time, and only if Kafka has accepted something else since: a refusal of everything is an outage.
// Where no probe can show that, and a full buffer may keep other events out, a write during the wait will do.
func (p *Producer) topicRefused(t *topic, cause error) {
	t.refusal = &Refusal{TopicMissing, cause.Error()}
	if errors.Is(cause, sarama.ErrTopicAuthorizationFailed) {
		t.refusal.Reason = TopicForbidden
	}
	since, known := p.options.History.refusedSince[t.name]
	if !known {
		since = time.Now()
		p.options.History.refusedSince[t.name] = since
	}
	deadline := since.Add(p.topicWait())
	switch {
	case t.isOwn && t.refusal.Reason == TopicForbidden:
		p.parkTopic(t)
	case t.isOwn && time.Since(since) > p.cluster.cfg.StallTimeout:
		p.fail(fmt.Errorf("the checkpoint topic %s is gone, so nothing can be confirmed: %w", t.name, cause))
	case t.isOwn || time.Now().Before(deadline):
	case p.accepted.After(deadline), p.checkpointTopic == nil && p.accepted.After(since):
		p.parkTopic(t)
	default:
		p.probe()
	}
	for _, part := range t.partitions {
		if !part.inFlight {
			part.silentSince = time.Time{}
		}
	}
	p.retryLater(t)
}

// parkTopic parks all the topic's events, or none. It waits for a time when none is in flight.
func (p *Producer) parkTopic(t *topic) {
	var all []*entry
	for _, part := range t.partitions {
		if part.inFlight {
			return
		}
		all = append(all, part.queue...)
	}
	all = append(all, t.unassigned...)
	if !p.parking.hasRoom(all...) || slices.ContainsFunc(t.partitions, func(part *partition) bool { return !p.thaw(part) }) {
		return
	}
	for _, part := range t.partitions {
		part.queue, part.trouble = nil, nil
	}
	t.unassigned = nil
	first := map[Key]bool{}
	for _, e := range all {
		if key := e.key(); first[key] {
			p.park(e, behindAnother)
		} else {
			first[key] = key != NoKey
			p.park(e, t.refusal)
		}
	}
	p.flush()
}

// Overdue says that an earlier leader has already waited long enough for the topic.
func (p *Producer) Overdue(topic string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.options.History.refusedSince[topic] = time.Time{}
}
