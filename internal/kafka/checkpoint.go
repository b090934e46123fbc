package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"

	"cdc-relay/router"
)

// CheckpointVersion is the format that this release writes, and the newest that it reads.
const CheckpointVersion = 1

// Phase says how far the relay has come with its slot.
type Phase string

// The phases.
const (
	Creating    Phase = "creating" // the slot may not exist yet
	Backfilling Phase = "backfilling"
	Streaming   Phase = "streaming"
	Drained     Phase = "drained" // for an upgrade, after which the slot may be gone
)

// Checkpoint is the relay's own record of its position. It is written before the slot is told, so a slot that is
// ahead of it has been moved by someone else.
type Checkpoint struct {
	Version int `json:"version"`
	// Term rises with each leader. The highest wins, so a deposed leader's late write does no harm.
	Term int64 `json:"term"`

	SystemID string   `json:"system_id"`
	Timeline int32    `json:"timeline"`
	Database string   `json:"database"`
	Slot     string   `json:"slot"`
	Sources  []string `json:"sources"`

	Phase       Phase         `json:"phase"`
	LSN         pglogrepl.LSN `json:"lsn"`
	ExactlyOnce bool          `json:"exactly_once,omitempty"`

	// The publication and each table's membership of it, which were last seen intact when VerifiedLSN was confirmed.
	Publication uint32            `json:"publication"`
	Members     map[string]string `json:"members,omitempty"`
	VerifiedLSN pglogrepl.LSN     `json:"verified_lsn"`
	// Interrupted says how the publication has failed since, until that gap is accepted.
	Interrupted string `json:"interrupted,omitempty"`
	// Unreadable means that the slot may hold changes from a time when the publication did not exist.
	Unreadable bool `json:"unreadable,omitempty"`

	// The choice of rows, while the phase is Creating or Backfilling.
	Backfill        bool   `json:"backfill,omitempty"`
	BackfillWhere   string `json:"backfill_where,omitempty"`
	BackfillOrderBy string `json:"backfill_order_by,omitempty"`
	// CoveredFromXid is the first transaction whose rows are known to be relayed. It is 0 after a backfill of all rows.
	CoveredFromXid uint64 `json:"covered_from_xid,omitempty"`
	// Joined says where each table was added that the relay did not have from the start.
	Joined map[string]pglogrepl.LSN `json:"joined,omitempty"`
	// DrainedXid is the first transaction that a drain did not cover.
	DrainedXid uint64 `json:"drained_xid,omitempty"`

	// HasDeadLetters means that the table must be read before anything is published.
	HasDeadLetters bool `json:"has_dead_letters,omitempty"`
	// Released are dead letters that have been published, though the table may not say so yet.
	Released []int64 `json:"released,omitempty"`

	// superseded are the terms of earlier checkpoints that are still in the topic.
	superseded []int64
}

// CheckpointTopic names the topic of a relay's checkpoints.
func CheckpointTopic(name string) string { return "cdc-relay.checkpoint." + name }

// Succeed starts a new term. The clock keeps apart two leaders that have read the same checkpoint.
func (c *Checkpoint) Succeed(clock time.Time) {
	if c.Term != 0 {
		c.superseded = append(c.superseded, c.Term)
	}
	c.Version, c.Term = CheckpointVersion, max(c.Term+1, clock.UnixMicro())
}

// WriteCheckpoint returns once Kafka has the checkpoint. With transactions, the sealed one must be settled, and is
// committed with it. A *Refusal means that the topic may not be written. One goroutine calls it at a time.
//
// Each term has its own key, so that compaction cannot prefer a late write. Earlier terms are deleted.
func (p *Producer) WriteCheckpoint(ctx context.Context, c *Checkpoint) error {
	value, err := json.Marshal(c)
	if err != nil {
		return err
	}
	p.mu.Lock()
	if p.checkpointTopic == nil {
		p.checkpointTopic = p.topic([]byte(CheckpointTopic(p.cluster.cfg.Name)))
		p.checkpointTopic.isOwn = true
	}
	p.checkpointing = true
	done := p.writeOwn(c.Term, value)
	for _, term := range c.superseded {
		done = p.writeOwn(term, nil) // it follows the others in their partition, so its outcome stands for all
	}
	p.mu.Unlock()

	select {
	case err = <-done:
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-p.ctx.Done():
		err = p.Err()
	}
	if err == nil && p.isTransactional() {
		err = p.commit(ctx)
	}
	if err == nil {
		c.superseded = nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, refused := errors.AsType[*Refusal](err); refused {
		p.checkpointTopic = nil // it can take no probe either
	}
	p.checkpointing = false
	return err
}

func (p *Producer) writeOwn(term int64, value []byte) chan error {
	record := &router.Record{Topic: []byte(p.checkpointTopic.name), Key: strconv.AppendInt(nil, term, 10), Value: value}
	e := newEntry(record, &router.Source{})
	e.transaction, e.done = p.transactions.sending, make(chan error, 1)
	p.enqueue(e)
	p.flush()
	return e.done
}

// probe finds out whether Kafka accepts writes at all, by deleting a term that never existed.
func (p *Producer) probe() {
	if p.checkpointTopic != nil && !p.checkpointing && (p.probing == nil || len(p.probing) > 0) {
		p.probing = p.writeOwn(0, nil)
	}
}

// EndBackfill forgets the choice of rows.
func (c *Checkpoint) EndBackfill() {
	c.Phase, c.Backfill, c.BackfillWhere, c.BackfillOrderBy = Streaming, false, "", ""
}
