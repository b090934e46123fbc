package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// TroubleKind classifies what holds events up.
type TroubleKind int

// The kinds of trouble.
const (
	Unavailable  TroubleKind = iota // Kafka does not answer, or does not accept writes for now
	TopicRefused                    // a topic is missing or forbidden
	Blocked                         // an event can be neither published nor parked
)

// Trouble is one thing that holds events up.
type Trouble struct {
	Kind  TroubleKind
	Since time.Time
	Err   error
}

// Load describes the events that are neither acknowledged nor parked.
type Load struct {
	Events, Bytes int
	Oldest        time.Time // the commit time of the first, if there is one
}

// Load is cheap to call.
func (p *Producer) Load() Load {
	p.mu.Lock()
	defer p.mu.Unlock()
	load := Load{Events: p.entries.count, Bytes: p.entries.bytes}
	for e := p.entries.oldest; e != nil && load.Oldest.IsZero(); e = e.next {
		if e.needsRoom() {
			load.Oldest = e.source.CommitTime
		}
	}
	return load
}

// Troubles returns the oldest trouble of each kind, and for how long some request has gone without any answer.
func (p *Producer) Troubles() (troubles map[TroubleKind]Trouble, silence time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	troubles = map[TroubleKind]Trouble{}
	note := func(trouble *Trouble) {
		if trouble == nil {
			return
		}
		if noted, found := troubles[trouble.Kind]; !found || trouble.Since.Before(noted.Since) {
			troubles[trouble.Kind] = *trouble
		}
	}
	noteSilence := func(since time.Time, err error) {
		if !since.IsZero() {
			silence = max(silence, time.Since(since))
			if err != nil || time.Since(since) > metadataTimeout {
				note(&Trouble{Unavailable, since, cmp.Or(err, errNoAnswer)})
			}
		}
	}
	note(p.blocked)
	noteSilence(p.unreachableSince, p.unreachable)
	noteSilence(p.transactions.silentSince, nil)
	for _, t := range p.topics {
		if t.refusal != nil && (len(t.unassigned) > 0 || t.hasQueued()) {
			since := cmp.Or(p.options.History.refusedSince[t.name], t.failedAt)
			note(&Trouble{TopicRefused, since, fmt.Errorf("topic %s: %w", t.name, t.refusal)})
		}
		for _, part := range t.partitions {
			if len(part.queue) == 0 {
				continue
			}
			var err error
			if note(part.trouble); part.trouble != nil && part.trouble.Kind == Unavailable {
				err = part.trouble.Err
			}
			noteSilence(part.silentSince, err)
		}
	}
	// A partition is not tried again without metadata, so its error is out of date while that cannot be had.
	if oldest, found := troubles[Unavailable]; found && p.unreachable != nil && !p.unreachableSince.IsZero() {
		troubles[Unavailable] = Trouble{Unavailable, oldest.Since, p.unreachable}
	}
	return troubles, silence
}

var errNoAnswer = errors.New("a broker does not answer")
